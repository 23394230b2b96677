#include "runtime/api/mlxcel/Generator.h"

#include "runtime/engine/Model.h"
#include "runtime/engine/RequestSettings.h"
#include "runtime/settings/CheckpointDefaults.h"
#include "runtime/text/ChatTemplate.h"
#include "runtime/text/Tokenizer.h"

#include <nlohmann/json.hpp>

namespace mlxcel {
namespace {

engine::LoadOptions loadOptions(const ModelSettings &settings, const Generator::Options &options) {
  const auto kvCache = settings.run.find("kv_cache");
  const auto cache = settings.run.find("expert_cache");
  if (engine::numberSetting<int>(settings.run, "tensor_parallel") > 1)
    fail("a Generator runs on one GPU, and the model asks for tensor_parallel");
  return {.device = options.device,
          .threads = options.threads,
          .context = options.context ? options.context
                                     : engine::numberSetting<int>(settings.run, "context"),
          .kvCache = kvCache == settings.run.end() ? "f16" : kvCache->second.at(0),
          .cpuExpertLayers = settings.cpuMoeLayers,
          .cpuDenseLayers = engine::numberSetting<int>(settings.run, "n_cpu_dense"),
          .expertCache = cache != settings.run.end() && cache->second.at(0) == "true",
          .cachedExperts = engine::numberSetting<int>(settings.run, "n_cached_experts")};
}

RunSettings withChoices(RunSettings settings, const Generator::Sampling &chosen) {
  const auto set = [&](const char *key, const auto &value) {
    if (value)
      settings[key] = {fmt::format("{}", *value)};
  };
  set("max_tokens", chosen.maxTokens);
  set("temp", chosen.temperature);
  set("top_k", chosen.topK);
  set("top_p", chosen.topP);
  set("seed", chosen.seed);
  if (!chosen.stops.empty())
    settings["stop"] = chosen.stops;
  return settings;
}

} // namespace

struct Generator::Parts {
  Parts(const LocatedModel &located, const Options &options)
      : model(located, loadOptions(located.settings, options)), defaults(located.settings.run) {
    defaults.merge(samplingDefaults(model.checkpoint()));
  }

  Result run(engine::Prompt prompt, const Sampling &sampling, const OnText &onText) {
    engine::Request request = engine::requestFrom(withChoices(defaults, sampling));
    request.prompt = std::move(prompt);
    // The caller's exception ends this reply only. Inside the scheduler it would end all to come.
    bool cancelled = false;
    std::exception_ptr thrown;
    engine::Listener listener{.isCancelled = [&] { return cancelled || thrown; }};
    listener.onToken = [&](const engine::TokenEvent &event) {
      try {
        if (onText && !event.text.empty() && !cancelled && !thrown)
          cancelled = !onText(event.text);
      } catch (...) {
        thrown = std::current_exception();
      }
    };
    engine::Completion reply = scheduler->complete(std::move(request), listener);
    if (thrown)
      std::rethrow_exception(thrown);
    return {std::move(reply.text), std::move(reply.tokens), engine::finishReasonName(reply.reason)};
  }

  engine::Model model;
  RunSettings defaults;
  std::unique_ptr<engine::Scheduler> scheduler = model.makeScheduler();
};

Generator::Generator(std::string_view model) : Generator(model, Options()) {}

Generator::Generator(std::string_view model, const Options &options)
    : parts(std::make_unique<Parts>(locateModel(model), options)) {}

Generator::~Generator() = default;

Generator::Result Generator::chat(const std::vector<Message> &messages, const Sampling &sampling,
                                  const OnText &onText) {
  Json body;
  for (const Message &message : messages)
    body["messages"].push_back({{"role", message.role}, {"content", message.content}});
  return parts->run(parts->model.readChat(body).prompt, sampling, onText);
}

Generator::Result Generator::complete(std::string_view prompt, const Sampling &sampling,
                                      const OnText &onText) {
  return parts->run({parts->model.tokenizer().encodePrompt(prompt)}, sampling, onText);
}

} // namespace mlxcel
