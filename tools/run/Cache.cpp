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

/// Nothing else is touched, as MLXCEL_CACHE_DIR may name a folder that holds other things too.
constexpr Section Sections[] = {
    {"plans", "compiled models"},
    {"kernels", "their binaries"},
    {"modules", "which source gave which binary"},
    {"tiles", "what --tune found"},
    {"quantized", "what --quantize wrote"},
};

struct Usage {
  uint64_t entries = 0, bytes = 0;
};

/// Files may come and go meanwhile.
Usage usageOf(const Path &folder) {
  Usage usage;
  std::error_code error, gone;
  for (fs::recursive_directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    usage.entries += file.depth() == 0;
    const uint64_t bytes = file->file_size(gone);
    usage.bytes += gone ? 0 : bytes;
  }
  return usage;
}

void cache(Settings &settings) {
  const bool clears = settings.text("action") == "clear";
  Table table({"folder", "holds", "entries", "size"}, 2);
  Json json = {{"path", cacheFolder().string()}};
  uint64_t total = 0;
  for (const Section &section : Sections) {
    const Path folder = cacheFolder() / section.folder;
    const Usage usage = usageOf(folder);
    table.add(
        {section.folder, section.contents, std::to_string(usage.entries), humanBytes(usage.bytes)});
    json[section.folder] = {{"entries", usage.entries}, {"bytes", usage.bytes}};
    total += usage.bytes;
    std::error_code error;
    if (clears)
      fs::remove_all(folder, error);
    if (error)
      fail("cannot clear {}: {}", folder.string(), error.message());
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
          {{"action", Flag::Choice, "list|clear", "What to do (default list)"},
           {"--json", Flag::Switch, "", "Print JSON"}},
          cache};
}

} // namespace mlxcel
