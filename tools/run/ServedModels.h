// From serve's flags to the models that it offers.
#pragma once

#include "runtime/server/pool/ServedModel.h"
#include "tools/cli/Flags.h"

namespace mlxcel {

/// Finds or fetches each -m. A model takes the flags, and under them its own model.toml. What those
/// files say of the server goes under `settings`, where an earlier one wins.
std::vector<server::ServedModel> locateServedModels(Settings &settings);

} // namespace mlxcel
