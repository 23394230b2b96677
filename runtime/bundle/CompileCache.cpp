#include "runtime/bundle/CompileCache.h"

#include "runtime/bundle/Archive.h"
#include "runtime/bundle/Binaries.h"
#include "runtime/support/Digest.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

#include <atomic>

namespace mlxcel {

namespace {

Path modulePath(const std::string &key) { return cacheFolder() / "modules" / key; }
Path planPath(const std::string &key) { return cacheFolder() / "plans" / key; }
/// By what tells one device from another, so that a new field of a target loses no tuning.
Path tilesPath(const Target &target) {
  return cacheFolder() / "tiles" /
         digest({fmt::format("{} {} {} {} {}", target.name, target.isa, target.multiprocessors,
                             target.sharedBytesPerBlock, target.fuseRouting)});
}

template <typename Read>
auto tryReading(Read read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Error &) {
    return std::nullopt;
  }
}

template <typename Write>
bool tryWriting(Write write) {
  static std::atomic_flag warned;
  try {
    write();
    return true;
  } catch (const Error &error) {
    if (!warned.test_and_set())
      note("warning: going on without the cache: {}", error.what());
    return false;
  }
}

} // namespace

std::vector<Path> cacheEntries(const Path &folder) {
  std::vector<Path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    name = name.substr(0, name.find('.'));
    if (isDigest(name.starts_with('q') ? name.substr(name.find('-') + 1) : name))
      entries.push_back(entry->path());
  }
  return entries;
}

Path cachedBinariesFolder() { return cacheFolder() / BinariesFolder; }

std::optional<CompiledModule> findCachedModule(const std::string &key) {
  auto module =
      tryReading([&] { return unarchive<CompiledModule>("module", readFile(modulePath(key))); });
  const std::optional<Path> binary =
      module ? findBinary(module->binary, std::array{cachedBinariesFolder()}) : std::nullopt;
  if (!binary)
    return std::nullopt;
  return CompiledModule{*binary, module->log};
}

std::optional<CompiledModule> cacheModule(const std::string &key, std::string_view binary,
                                          std::string_view extension, const std::string &log) {
  Path path;
  if (!tryWriting([&] {
        path = storeBinary(cachedBinariesFolder(), binary, extension);
        publishFile(modulePath(key), archive("module", CompiledModule{path.filename(), log}));
      }))
    return std::nullopt;
  return CompiledModule{path, log};
}

std::optional<Plan> findCachedPlan(const std::string &key) {
  return tryReading([&] {
    Plan plan = parsePlan(readFile(planPath(key))).plan;
    locateBinaries(plan, std::array{cachedBinariesFolder()});
    return plan;
  });
}

void cachePlan(const std::string &key, std::string_view serialized) {
  tryWriting([&] { publishFile(planPath(key), serialized); });
}

TunedTiles cachedTiles(const Target &target) {
  return tryReading([&] { return unarchive<TunedTiles>("tuning", readFile(tilesPath(target))); })
      .value_or(TunedTiles());
}

void cacheTiles(const Target &target, TunedTiles tiles) {
  tiles.merge(cachedTiles(target));
  tryWriting([&] { publishFile(tilesPath(target), archive("tuning", tiles)); });
}

} // namespace mlxcel
