#pragma once

#include "runtime/hub/HubReference.h"
#include "runtime/support/File.h"

namespace mlxcel {

/// The checkpoint's folder or GGUF in the cache that Hugging Face's clients share. Downloads what
/// is missing; when nothing is, the network is not touched.
Path fetchFromHub(const HubReference &reference, bool tokenizerOnly);

} // namespace mlxcel
