#include "runtime/engine/FromSettings.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/engine/RequestSettings.h"
#include "runtime/ranks/MeetingSettings.h"
#include "runtime/settings/CheckpointDefaults.h"

#include <nlohmann/json.hpp>

#include <algorithm>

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

void refuseContradictions(const Settings &settings) {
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

LocatedModel locateWithDefaults(Settings &settings, bool tokenizerOnly) {
  refuseContradictions(settings);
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

engine::LoadOptions servingOptions(const Settings &settings) {
  constexpr int FewestSlotsByDefault = 4;
  engine::LoadOptions options = loadOptions(settings, true);
  options.slots = int(settings.integer("parallel").value_or(FewestSlotsByDefault));
  options.addsSlots = !settings.has("parallel");
  return options;
}

engine::Request requestDefaults(Settings settings, const Checkpoint &checkpoint) {
  settings.addDefaults(samplingDefaults(checkpoint), checkpoint.path().string());
  return engine::requestFrom(settings.all());
}

void addTemplateDefaults(Json &request, const Settings &settings) {
  if (!request.is_object())
    return;
  if (const auto messages = request.find("messages");
      settings.has("system") && messages != request.end() && messages->is_array()) {
    const auto isSystem = [](const Json &message) {
      return message.contains("role") &&
             (message["role"] == "system" || message["role"] == "developer");
    };
    if (std::none_of(messages->begin(), messages->end(), isSystem))
      messages->insert(messages->begin(),
                       Json{{"role", "system"}, {"content", settings.text("system")}});
  }

  if (!settings.has("chat_template_kwargs"))
    return;
  Json variables = parseJson(settings.text("chat_template_kwargs"), "--chat-template-kwargs");
  if (!variables.is_object())
    fail("--chat-template-kwargs: expected a JSON object, found {}", variables.type_name());
  if (!jsonMember(request, "reasoning_effort").is_null() ||
      !jsonMember(request, "enable_thinking").is_null())
    variables.erase("enable_thinking"); // The request's own word counts.
  Json &own = request["chat_template_kwargs"];
  if (own.is_object())
    variables.update(own);
  if (own.is_object() || own.is_null())
    own = std::move(variables);
}

} // namespace mlxcel
