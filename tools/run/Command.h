#pragma once

#include "tools/cli/Tool.h"

namespace mlxcel {

#define MLXCEL_COMMAND(name) Command name##Command();
#include "tools/run/Commands.def"
#undef MLXCEL_COMMAND

} // namespace mlxcel
