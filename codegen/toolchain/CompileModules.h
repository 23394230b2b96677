// From a plan's source to its binaries, through the cache.
#pragma once

#include "runtime/plan/Plan.h"
#include "runtime/support/File.h"

#include <functional>

namespace mlxcel {

struct ToolchainOptions {
  /// If set, gets each module's source, its PTX or assembly, and the headers. A GPU's binaries then
  /// refer to those lines.
  Path dumpFolder;
  /// Takes the binaries that the cache cannot. By default, a folder that lasts as long as the
  /// process.
  Path spillFolder;
  std::function<void(size_t done, size_t total)> onCompiled; // One call at a time.
};

/// Fills in each module's `binary` and each function's use of resources, on every core.
void compileModules(Plan &plan, const ToolchainOptions &options = {});

} // namespace mlxcel
