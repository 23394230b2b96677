#pragma once

#include "tools/cli/Flags.h"

#include <span>

namespace mlxcel {

struct ParsedArguments {
  RunSettings values;
  std::vector<std::string> unknown;
};

/// Throws a `UsageError` for a missing or bad value.
ParsedArguments parseArguments(const Flags &flags, std::span<const std::string> arguments);

} // namespace mlxcel
