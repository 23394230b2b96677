#include "tools/run/ModelFlags.h"

namespace mlxcel {
namespace {

void checkUsage(const Settings &settings) {
  if (settings.text("model").empty())
    throw UsageError("name a model: a model.toml, a bundle, a checkpoint folder, a .gguf file, a "
                     "hub id, or one that 'mlxcel-run list' shows");
  const std::string device = settings.text("device", "auto");
  if (device != "auto" && device != "cpu" && device != "cuda" && !device.starts_with("cuda:"))
    throw UsageError(
        fmt::format("--device: expected auto, cpu, cuda or cuda:N, found '{}'", device));
}

} // namespace

LocatedModel locateModel(Settings &settings, bool tokenizerOnly) {
  checkUsage(settings);
  return locateWithDefaults(settings, tokenizerOnly);
}

} // namespace mlxcel
