// model.toml.
#pragma once

#include "runtime/support/File.h"

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace mlxcel {

/// Defaults for mlxcel-run's flags. A key is a flag's long name with underscores ("top_k"), and its
/// values are as typed on a command line: "true" or "false" for a switch, several for `stop`.
using RunSettings = std::map<std::string, std::vector<std::string>>;

constexpr int AllLayers = std::numeric_limits<int>::max();

struct ModelSettings {
  // [model]
  std::string source; // An absolute path, or a hub id.
  std::string revision;
  std::string quantize; // Empty, "q8" or "q4".
  // [compile]
  std::vector<std::string> targets;
  std::optional<int> cpuMoeLayers; // `AllLayers` for `cpu_moe = true`.
  bool images = false;
  // [run]
  RunSettings run;
};

/// Checks every key and value. Paths in the file are relative to it, and come out absolute.
ModelSettings readModelFile(const Path &path);

} // namespace mlxcel
