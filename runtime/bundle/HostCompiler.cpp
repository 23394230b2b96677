#include "runtime/bundle/HostCompiler.h"

#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Process.h"
#include "runtime/support/Text.h"

#include <fstream>
#include <iterator>
#include <sstream>

namespace mlxcel {
namespace {

using Command = std::vector<std::string>;

/// The newest thing that kernels use. g++ has it from 12 on.
constexpr std::string_view Trial = R"(
using Pair = int __attribute__((vector_size(8)));
Pair swapped(Pair pair) { return __builtin_shufflevector(pair, pair, 1, 0); }
)";

std::vector<Command> candidates() {
  if (const std::string chosen = environmentText("CXX"); !trimSpace(chosen).empty()) {
    if (findProgram(chosen)) // Its path may have spaces.
      return {{chosen}};
    std::istringstream words(chosen);
    return {Command(std::istream_iterator<std::string>(words), {})};
  }
  std::vector<Command> installed;
  // The last is for a system whose only good compiler came from conda-forge.
  for (const char *name :
       {"c++", "g++", "clang++", "g++-14", "g++-13", "g++-12", "clang++-22", MLXCEL_BUILD_COMPILER})
    if (findProgram(name))
      installed.push_back({name});
  return installed;
}

/// Empty if it will do.
std::string faultOf(Command command) {
  const std::string name = join(command, " ");
  if (!findProgram(command.front()))
    return name + " is not installed";
  const TemporaryFolder folder;
  const Path source = folder.path() / "trial.cpp";
  publishFile(source, Trial);
  command.insert(command.end(), {"-std=c++20", "-fsyntax-only", source});
  return runProcess(command).status == 0 ? "" : name + " is too old, or does not work";
}

bool isUbuntu2204() {
  std::ifstream release("/etc/os-release");
  for (std::string line; std::getline(release, line);)
    if (line == "UBUNTU_CODENAME=jammy")
      return true;
  return false;
}

std::string_view installCommand() {
  std::error_code missing;
  const auto has = [&](const char *program) { return exists(Path("/usr/bin") / program, missing); };
  if (has("dnf"))
    return "sudo dnf install clang"; // Enterprise Linux 9 has g++ 11.
  if (has("pacman"))
    return "sudo pacman -S gcc";
  return isUbuntu2204() ? "sudo apt-get install g++-12" : "sudo apt-get install g++";
}

} // namespace

std::vector<std::string> hostCompiler() {
  std::string firstFault;
  for (const Command &candidate : candidates()) {
    const std::string fault = faultOf(candidate);
    if (fault.empty())
      return candidate;
    if (firstFault.empty())
      firstFault = fault;
  }
  constexpr std::string_view Need =
      "the CPU's kernels need a C++ compiler, g++ 12 or later or clang";
  if (!trimSpace(environmentText("CXX")).empty())
    fail("{}, and CXX's {}. Unset CXX, or name another. This installs one: {}", Need, firstFault,
         installCommand());
  fail("{}, and {}. This installs one: {}", Need,
       firstFault.empty() ? "none was found" : firstFault, installCommand());
}

std::string hostCompilerIdentity() {
  std::string identity;
  for (const Command &candidate : candidates())
    for (const std::string &word : candidate)
      identity += word + ' ' + fileIdentity(findProgram(word).value_or("")) + '\n';
  return identity;
}

} // namespace mlxcel
