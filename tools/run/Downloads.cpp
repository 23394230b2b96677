// `pull`, `list` and `rm`.
#include "runtime/bundle/Mmproj.h"
#include "runtime/hub/Downloaded.h"
#include "runtime/hub/HubCache.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"
#include "tools/cli/Output.h"
#include "tools/cli/Table.h"
#include "tools/run/Command.h"

#include <nlohmann/json.hpp>

#include <unistd.h>

#include <cstdio>

namespace mlxcel {
namespace {

std::string namedModel(const Settings &settings) {
  if (trimSpace(settings.text("model")).empty())
    throw UsageError("name a model, as owner/name or owner/name:Q4_K_M");
  return settings.text("model");
}

void pull(Settings &settings) {
  const std::string name = namedModel(settings);
  std::optional<HubReference> reference = HubReference::parse(name);
  if (const auto known = reference ? std::nullopt : findDownloaded(name))
    reference = HubReference::parse(known->name);
  if (!reference)
    fail("{} is not a hub id of the form owner/name", printable(name));
  const Path checkpoint = pullFromHub(*reference);
  if (const Path mmproj = findMmproj(checkpoint); settings.isOn("images") && !mmproj.empty())
    if (const std::optional<Snapshot> snapshot = Snapshot::around(mmproj))
      snapshot->complete(mmproj);
  printText(checkpoint.string() + '\n');
}

void list(Settings &settings) {
  Json json = Json::array();
  Table table({"model", "size"}, 1);
  for (const DownloadedModel &model : downloadedModels()) {
    json.push_back({{"name", model.name}, {"bytes", model.bytes}});
    table.add({printable(model.name), humanBytes(model.bytes)});
  }
  if (settings.isOn("json"))
    printJson(json);
  else if (json.empty())
    note("no model is downloaded: 'mlxcel-run pull owner/name' fetches one");
  else
    printText(table.text());
}

bool isConfirmed(const DownloadedModel &model) {
  fmt::print(stderr, "Remove {} ({})? [y/N] ", printable(model.name), humanBytes(model.bytes));
  const int answer = std::getchar();
  return answer == 'y' || answer == 'Y';
}

void remove(Settings &settings) {
  const std::string name = namedModel(settings);
  const std::optional<DownloadedModel> model = findToRemove(name);
  if (!model)
    fail("no downloaded model is named {}: 'mlxcel-run list' shows them", printable(name));
  // A part of a name may not be of the model that was meant.
  if (lowerCase(model->name) != lowerCase(name) && isatty(STDIN_FILENO) && !isConfirmed(*model))
    fail("nothing was removed");
  const uint64_t freed = removeDownloaded(*model);
  printText(fmt::format("removed {}, which frees {}\n", printable(model->name), humanBytes(freed)));
}

} // namespace

Command pullCommand() {
  return {"pull",
          "Download a model, or its latest revision",
          {"mlxcel-run pull HuggingFaceTB/SmolLM2-135M-Instruct",
           "mlxcel-run pull owner/name-GGUF:Q8_0"},
          {{"model", Option::ModelName, "MODEL", "A hub id or a pasted address"},
           optionWithKey("images").withHelp(
               "Fetch a GGUF's mmproj file now, and not at its first image")},
          pull};
}

Command listCommand() {
  return {"list",
          "List the downloaded models",
          {"mlxcel-run list"},
          {optionWithKey("json").withHelp("Print JSON")},
          list};
}

Command rmCommand() {
  return {
      "rm",
      "Remove a downloaded model",
      {"mlxcel-run rm HuggingFaceTB/SmolLM2-135M-Instruct"},
      {{"model", Option::ModelName, "MODEL", "A name that 'list' shows, or a unique part of one"}},
      remove};
}

} // namespace mlxcel
