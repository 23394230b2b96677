#include "runtime/bundle/Binaries.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Log.h"
#include "tools/cli/Output.h"
#include "tools/cli/Table.h"
#include "tools/run/Command.h"

#include <nlohmann/json.hpp>

namespace mlxcel {
namespace {

namespace fs = std::filesystem;

struct Section {
  const char *folder, *contents;
};

constexpr Section Sections[] = {
    {"plans", "compiled models"},
    {"kernels", "their binaries"},
    {"modules", "which source gave which binary"},
    {"tiles", "what --tune found"},
    {"quantized", "what --quantize wrote"},
};

/// MLXCEL_CACHE_DIR may name a folder that holds other things too, even a `kernels` of its own.
/// Each of ours is named by a digest, perhaps after a mode ("q4-") and before extensions.
std::vector<Path> entriesOf(const Path &folder) {
  std::vector<Path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    name = name.substr(0, name.find('.'));
    if (isDigest(name.starts_with('q') ? name.substr(name.find('-') + 1) : name))
      entries.push_back(entry->path());
  }
  return entries;
}

/// Files may come and go meanwhile.
uint64_t bytesOf(const Path &entry) {
  std::error_code error;
  const uint64_t size = fs::file_size(entry, error);
  if (!error)
    return size;
  uint64_t bytes = 0;
  for (fs::directory_iterator inner(entry, error), end; !error && inner != end;
       inner.increment(error))
    bytes += bytesOf(inner->path());
  return bytes;
}

void cache(Settings &settings) {
  const bool clears = settings.text("action") == "clear";
  Table table({"folder", "holds", "entries", "size"}, 2);
  Json json = {{"path", cacheFolder().string()}};
  uint64_t total = 0;
  for (const Section &section : Sections) {
    const std::vector<Path> entries = entriesOf(cacheFolder() / section.folder);
    uint64_t bytes = 0;
    for (const Path &entry : entries) {
      bytes += bytesOf(entry);
      std::error_code error;
      if (clears)
        fs::remove_all(entry, error);
      if (error)
        fail("cannot remove {}: {}", entry.string(), error.message());
    }
    table.add(
        {section.folder, section.contents, std::to_string(entries.size()), humanBytes(bytes)});
    json[section.folder] = {{"entries", entries.size()}, {"bytes", bytes}};
    total += bytes;
  }
  if (settings.isOn("json"))
    printJson(json);
  else
    printText(fmt::format("{}{} {} {}\n", clears ? "" : table.text(), humanBytes(total),
                          clears ? "cleared from" : "in", cacheFolder().string()));
}

} // namespace

Command cacheCommand() {
  return {"cache",
          "List or clear the compile cache",
          {"mlxcel-run cache list", "mlxcel-run cache clear"},
          {{"action", Option::Choice, "list|clear", "What to do (default list)"},
           optionWithKey("json").withHelp("Print JSON")},
          cache};
}

} // namespace mlxcel
