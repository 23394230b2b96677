// The flags that name a model and say how to run it.
#pragma once

#include "runtime/engine/Model.h"
#include "tools/cli/Flags.h"

namespace mlxcel {

/// Finds or fetches -m, and puts its model.toml's defaults under `settings`.
LocatedModel locateModel(Settings &settings, bool tokenizerOnly = false);

/// Call it after `locateModel`. With `draftsByDefault` a head inside the checkpoint is used
/// unasked.
engine::LoadOptions loadOptions(const Settings &settings, bool draftsByDefault = false);

} // namespace mlxcel
