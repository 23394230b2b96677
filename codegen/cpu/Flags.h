#pragma once

#include "runtime/plan/Target.h"

#include <string>
#include <vector>

namespace mlxcel {

/// What g++ or clang++ needs to turn a kernel's source into a shared object, paths aside.
std::vector<std::string> cpuCompilerFlags(const Target &target);

} // namespace mlxcel
