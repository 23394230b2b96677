#pragma once

#include "tools/run/Flags.h"

#include <span>

namespace mlxcel {

struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  Flags flags;
  /// Throws an `Error` for exit status 1, or a `UsageError` for 2.
  void (*run)(Settings &settings);
};

#define MLXCEL_COMMAND(name) Command name##Command();
#include "tools/run/Commands.def"
#undef MLXCEL_COMMAND

/// In the order of `--help`.
std::span<const Command> allCommands();

} // namespace mlxcel
