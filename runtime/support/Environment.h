#pragma once

#include "runtime/support/File.h"

#include <string>
#include <string_view>

namespace mlxcel {

/// Empty when the variable is not set.
std::string environmentText(const char *name);

/// Whether the variable is 1, true, yes or on, in any letter case.
bool environmentFlag(const char *name);

/// Replaces a leading `~` by the home folder, as a shell would have.
Path expandHome(std::string_view path);

/// $XDG_CACHE_HOME, or ~/.cache.
Path userCacheFolder();

/// Where compiled kernels and quantised checkpoints are kept. It may not exist yet.
Path cacheFolder();

} // namespace mlxcel
