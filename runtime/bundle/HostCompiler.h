#pragma once

#include <string>
#include <vector>

namespace mlxcel {

/// The C++ compiler for CPU kernels: the words of CXX, or else the first installed one that is up
/// to them. It runs each to learn that. The `Error` for none names the command that installs one.
std::vector<std::string> hostCompiler();
/// Changes when that compiler may have. It runs nothing, so it is quick.
std::string hostCompilerIdentity();

} // namespace mlxcel
