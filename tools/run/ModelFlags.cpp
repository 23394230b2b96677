#include "tools/run/ModelFlags.h"

#include "tools/run/RankFlags.h"

namespace mlxcel {
namespace {

/// Gives a setting that has two spellings one key, so that a flag beats the file in either.
void resolveShorthands(Settings &settings) {
  if (settings.isOn("prompt_lookup") && !settings.has("draft_kind"))
    settings.set("draft_kind", "prompt-lookup");
  if (settings.isOn("cpu_moe") && !settings.has("n_cpu_moe"))
    settings.set("n_cpu_moe", std::to_string(AllLayers));
  if (settings.isOn("no_expert_cache") && !settings.has("expert_cache"))
    settings.set("expert_cache", "false");
}

void checkUsage(const Settings &settings) {
  if (settings.text("model").empty())
    throw UsageError("name a model: a model.toml, a bundle, a checkpoint folder, a .gguf file, a "
                     "hub id, or one that 'mlxcel-run list' shows");
  const std::string device = settings.text("device", "auto");
  if (device != "auto" && device != "cpu" && device != "cuda" && !device.starts_with("cuda:"))
    throw UsageError(
        fmt::format("--device: expected auto, cpu, cuda or cuda:N, found '{}'", device));
  settings.allowOneOf({"cpu_moe", "n_cpu_moe"});
  settings.allowOneOf({"expert_cache", "no_expert_cache"});
  settings.allowOneOf({"n_cached_experts", "no_expert_cache"});
  settings.allowOneOf({"prompt_lookup", "draft_model"});
  const std::string kind = settings.text("draft_kind");
  if (kind != "prompt-lookup")
    settings.allowOneOf({"prompt_lookup", "draft_kind"});
  if (kind == "prompt-lookup")
    settings.allowOneOf({"draft_kind", "draft_model"});
}

} // namespace

LocatedModel locateModel(Settings &settings, bool tokenizerOnly) {
  checkUsage(settings);
  resolveShorthands(settings);
  LocatedModel located =
      locateModel(settings.text("model"), {tokenizerOnly, settings.text("quantize")});
  settings.addDefaults(located.settings.run, settings.text("model"));
  resolveShorthands(settings);
  if (located.settings.cpuMoeLayers && !settings.has("n_cpu_moe"))
    settings.set("n_cpu_moe", std::to_string(*located.settings.cpuMoeLayers));
  return located;
}

engine::LoadOptions loadOptions(const Settings &settings, bool draftsByDefault) {
  engine::LoadOptions options;
  options.device = settings.text("device", options.device);
  options.threads = int(settings.integer("threads").value_or(0));
  options.gpuMemory = settings.size("gpu_memory");
  options.cacheRam = settings.size("cache_ram");
  options.stateMemory = settings.size("kv_memory");
  options.context = settings.integer("context");
  options.fuse = !settings.isOn("no_fuse");
  if (settings.has("routing"))
    options.fuseRouting = settings.text("routing") == "fused";
  options.scheduleFor = settings.text("schedule_for");
  options.kvCache = settings.text("kv_cache", options.kvCache);
  options.cpuExpertLayers = settings.integer("n_cpu_moe");
  options.cpuDenseLayers = settings.integer("n_cpu_dense");
  options.expertCache = settings.isOn("expert_cache");
  if (settings.text("expert_cache") != "false")
    options.cachedExperts = settings.integer("n_cached_experts");
  options.meeting = meetingOf(settings);
  options.mmproj = settings.path("mmproj");
  options.chatTemplateFile = settings.path("chat_template_file");

  const bool mayChoose = draftsByDefault || settings.has("draft_model");
  options.draft = {.kind = settings.text("draft_kind", mayChoose ? "" : "none"),
                   .model = settings.text("draft_model"),
                   .most = settings.integer("draft_max"),
                   .adaptive = !settings.isOn("no_draft_adaptive")};
  settings.allowOneOf({"draft_tree", "no_draft_tree"});
  if (settings.isOn("draft_tree") || settings.isOn("no_draft_tree"))
    options.draft.tree = settings.isOn("draft_tree");
  return options;
}

} // namespace mlxcel
