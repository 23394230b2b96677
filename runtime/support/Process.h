// Running other programs. No shell ever sees the arguments.
#pragma once

#include "runtime/support/File.h"

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace mlxcel {

struct ProcessResult {
  int status = 0;     // Its exit status, or 128 plus the signal that ended it.
  std::string output; // Standard output and standard error, together.
};

/// Runs `arguments[0]`, looked up in PATH, and waits. It is killed if the calling thread ends
/// first.
/// `takeLine` sees each line as it comes, and gives true for one that is to be left out of the
/// output.
ProcessResult runProcess(const std::vector<std::string> &arguments,
                         const std::function<bool(std::string_view)> &takeLine = {});

/// Where PATH leads for `name`. A name with a slash stands for itself.
std::optional<Path> findProgram(std::string_view name);

/// The running program's file.
Path programPath();

/// The file that holds this code: the running program's, or libmlxcel's where that is embedded.
Path runtimePath();

/// Its path, size and time: equal for each unpacking of one package or image. Empty when there is
/// no such file.
std::string fileIdentity(const Path &path);

/// The same, but it also changes when the file is replaced by one of equal size and time.
std::string fileVersion(const Path &path);

} // namespace mlxcel
