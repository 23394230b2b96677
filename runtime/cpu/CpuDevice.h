#pragma once

#include "runtime/plan/Executor.h"

namespace mlxcel {

/// With 0 threads it takes one for each physical core that the affinity and the quota allow.
std::unique_ptr<Device> openCpuDevice(int threads = 0);

} // namespace mlxcel
