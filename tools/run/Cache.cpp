#include "runtime/bundle/CompileCache.h"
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

void cache(Settings &settings) {
  const bool clears = settings.text("action") == "clear";
  Table table({"folder", "holds", "entries", "size"}, 2);
  Json json = {{"path", cacheFolder().string()}};
  uint64_t total = 0;
  for (const Section &section : Sections) {
    const std::vector<Path> entries = cacheEntries(cacheFolder() / section.folder);
    uint64_t bytes = 0;
    for (const Path &entry : entries) {
      bytes += bytesUnder(entry);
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
