// What compiling keeps between runs. Every file is published by rename and carries a digest, so a
// damaged or half-written one is a miss. A cache that cannot be written only costs time.
#pragma once

#include "runtime/bundle/PlanFile.h"

namespace mlxcel {

/// Tiles by `Kernel::key`.
using TunedTiles = std::map<std::string, Tiles>;

struct CompiledModule {
  std::string binary; // Its path.
  std::string log;
};

/// What we put in a folder of the cache. MLXCEL_CACHE_DIR may hold other things too, even a
/// `kernels` of its own. Each of ours is named by a digest, perhaps after a mode ("q4-") and before
/// extensions.
std::vector<Path> cacheEntries(const Path &folder);

Path cachedBinariesFolder();

/// `key` is a digest of all that decides the binary.
std::optional<CompiledModule> findCachedModule(const std::string &key);
/// Nothing when the cache cannot take it.
std::optional<CompiledModule> cacheModule(const std::string &key, std::string_view binary,
                                          std::string_view extension, const std::string &log);

std::optional<Plan> findCachedPlan(const std::string &key);
void cachePlan(const std::string &key, std::string_view serialized);

TunedTiles cachedTiles(const Target &target);
/// Adds to those already there.
void cacheTiles(const Target &target, TunedTiles tiles);

} // namespace mlxcel
