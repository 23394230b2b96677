// A program's commands, and the one way in which they are parsed, explained and ended.
#pragma once

#include "tools/cli/Flags.h"

#include <span>

namespace mlxcel {

struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  Flags flags;
  /// Throws an `Error` for exit status 1, or a `UsageError` for 2.
  void (*run)(Settings &settings);
  /// The keys of the flags that its help leads with.
  std::vector<std::string> common;
};

struct Tool {
  /// Has the program's name, and runs when the first argument is no command's.
  Command main;
  std::span<const Command> commands;
};

/// The body of `main`. Gives the exit status.
int runTool(const Tool &tool, int argc, const char *const *argv);

} // namespace mlxcel
