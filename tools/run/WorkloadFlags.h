#pragma once

#include "runtime/measure/Workload.h"
#include "tools/cli/Flags.h"

namespace mlxcel {

/// --prompt-tokens, -n and --batch
Flags workloadFlags(int defaultNewTokens);
Workload readWorkload(const Settings &settings, int defaultNewTokens);

} // namespace mlxcel
