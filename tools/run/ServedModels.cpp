#include "tools/run/ServedModels.h"

#include "runtime/bundle/Mmproj.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Text.h"
#include "tools/run/ModelFlags.h"
#include "tools/run/RequestFlags.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace mlxcel {
namespace {

/// A model that is named twice counts once, unless aliases tell the two apart.
std::vector<std::string> namedModels(const Settings &settings) {
  std::vector<std::string> names;
  for (const std::string &name : settings.texts("model"))
    if (settings.has("alias") || !std::ranges::count(names, name))
      names.push_back(name);
  return names;
}

void checkUsage(const Settings &settings, size_t models) {
  const size_t aliases = settings.texts("alias").size();
  if (models && aliases && aliases != models)
    throw UsageError(
        fmt::format("give one --alias for each model, or none: found {} for {}", aliases, models));
  for (const char *key : {"draft_model", "mmproj"})
    if (models > 1 && settings.has(key))
      throw UsageError(fmt::format("{} would apply to each of the {} models: give it as `{}` "
                                   "under [run] in that model's model.toml",
                                   optionWithKey(key).label(), models, key));
}

std::string checkedAlias(const std::string &alias) {
  if (alias.empty() || std::ranges::any_of(alias, [](unsigned char byte) { return byte < ' '; }))
    throw UsageError(fmt::format("--alias: expected a name, found '{}'", printable(alias)));
  return alias;
}

/// Reads the checkpoint's header, so that most mistakes show now, and not in a later request.
server::ServedModel locateOne(Settings settings) {
  server::ServedModel model{.located = locateModel(settings), .givenAs = settings.text("model")};
  if (settings.has("alias"))
    model.located.name = checkedAlias(settings.text("alias"));
  model.load = servingOptions(settings);
  model.addChatDefaults = [settings](Json &request) { addTemplateDefaults(request, settings); };
  Json trial = Json::object();
  model.addChatDefaults(trial);

  const Checkpoint checkpoint(model.located.checkpoint);
  const Path &mmproj = model.load.mmproj.empty() ? model.located.mmproj : model.load.mmproj;
  model.readsImages = visionOf(checkpoint, mmproj) != Vision::None;
  model.defaults = requestDefaults(settings, checkpoint);
  return model;
}

} // namespace

std::vector<server::ServedModel> locateServedModels(Settings &settings) {
  std::vector<std::string> names = namedModels(settings);
  checkUsage(settings, names.size());
  if (names.empty())
    names.emplace_back(); // `locateModel` says how to name one.
  const Settings flags = settings;
  std::vector<server::ServedModel> models;
  for (size_t index = 0; index < names.size(); ++index) {
    Settings own = flags;
    own.set("model", names[index]);
    if (flags.has("alias"))
      own.set("alias", flags.texts("alias")[index]);
    server::ServedModel model = locateOne(own);
    if (std::ranges::count(models, model.name(), &server::ServedModel::name))
      throw UsageError(fmt::format("two models are called '{}': give each its own --alias",
                                   printable(model.name())));
    if (names.size() > 1 && model.load.meeting.ranks > 1)
      throw UsageError("--tensor-parallel serves one model: its ranks cannot change theirs");
    settings.addDefaults(model.located.settings.run, names[index]);
    models.push_back(std::move(model));
  }
  return models;
}

} // namespace mlxcel
