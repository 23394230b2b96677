#pragma once

#include <string>
#include <vector>

namespace mlxcel {

/// The system's C++ compiler: the words of CXX, or else the first that is installed. Empty if none.
std::vector<std::string> hostCompiler();
/// Changes when that compiler does. It runs nothing, so it is quick.
std::string hostCompilerIdentity();

} // namespace mlxcel
