// The flags and variables that say which GPUs run a model together, and which of them this is.
#pragma once

#include "tools/cli/Flags.h"

namespace mlxcel {

/// If this process is any rank but 0, does its share until the run ends, and gives true. Only rank
/// 0 carries out the command.
bool followIfAsked(const Settings &settings);

} // namespace mlxcel
