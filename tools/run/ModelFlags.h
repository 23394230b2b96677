// The flags that name a model and say how to run it.
#pragma once

#include "runtime/engine/FromSettings.h"
#include "tools/cli/Flags.h"

namespace mlxcel {

/// `locateWithDefaults`, after checking -m and --device.
LocatedModel locateModel(Settings &settings, bool tokenizerOnly = false);

} // namespace mlxcel
