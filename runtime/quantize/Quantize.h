#pragma once

#include "runtime/support/File.h"

#include <string_view>

namespace mlxcel {

class Checkpoint;

/// Goes up whenever the same checkpoint would give other bytes, so that cached copies are not used.
constexpr int QuantizerVersion = 1;

/// Writes a quantised copy of a float checkpoint, in the same container and under the same tensor
/// names, and returns its path. `mode` is "q8" or "q4". The folder appears whole or not at all,
/// and one that is already there is used as it is.
Path quantizeCheckpoint(const Checkpoint &checkpoint, std::string_view mode,
                        const Path &outputFolder);

} // namespace mlxcel
