#pragma once

#include "runtime/plan/Executor.h"

namespace mlxcel::remote {

/// The CPU as `device-server` finds it, which a shell starts by `command`. Under qemu that is
/// another processor, for which the compiler and the evaluator need not be built.
std::unique_ptr<Device> openRemoteDevice(const std::string &command);

} // namespace mlxcel::remote
