#pragma once

#include "tools/cli/Tool.h"

namespace mlxcel {

/// The text of `--help`, for one of the tool's commands or for its main one.
std::string helpText(const Tool &tool, const Command &command);

/// A script that completes the tool's commands and flags. `shell` is bash, zsh or fish.
std::string completionScript(const Tool &tool, std::string_view shell);

} // namespace mlxcel
