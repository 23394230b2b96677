#include "runtime/bundle/HostCompiler.h"

#include "runtime/support/Environment.h"
#include "runtime/support/Process.h"

#include <iterator>
#include <sstream>

namespace mlxcel {

std::vector<std::string> hostCompiler() {
  if (const std::string chosen = environmentText("CXX"); !chosen.empty()) {
    if (findProgram(chosen)) // Its path may have spaces.
      return {chosen};
    std::istringstream words(chosen);
    return {std::istream_iterator<std::string>(words), {}};
  }
  // The last is for a system whose only compiler came from conda-forge.
  for (const char *name : {"c++", "g++", "clang++", "clang++-22", MLXCEL_BUILD_COMPILER})
    if (findProgram(name))
      return {name};
  return {};
}

std::string hostCompilerIdentity() {
  std::string identity;
  for (const std::string &word : hostCompiler())
    identity += word + ' ' + fileIdentity(findProgram(word).value_or("")) + '\n';
  return identity;
}

} // namespace mlxcel
