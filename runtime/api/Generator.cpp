#include "runtime/api/mlxcel/Generator.h"

#include "runtime/engine/Model.h"
#include "runtime/text/ChatTemplate.h"
#include "runtime/text/Tokenizer.h"

#include <nlohmann/json.hpp>

#include <charconv>

namespace mlxcel {
namespace {

/// `chosen`, else the setting of that name.
template <typename Number>
std::optional<Number> setting(const RunSettings &settings, const char *key,
                              std::optional<Number> chosen = std::nullopt) {
  const auto found = settings.find(key);
  if (chosen || found == settings.end())
    return chosen;
  const std::string &text = found->second.at(0);
  if (std::from_chars(text.data(), text.data() + text.size(), chosen.emplace()).ec != std::errc())
    fail("`{}` is out of range: {}", key, text);
  return chosen;
}

LoadOptions loadOptions(const ModelSettings &settings, const Generator::Options &options) {
  return {.device = options.device,
          .threads = options.threads,
          .context = setting(settings.run, "context", options.context),
          .cpuExpertLayers = settings.cpuMoeLayers};
}

Request makeRequest(const RunSettings &defaults, const Generator::Sampling &chosen) {
  Request request{.stops = chosen.stops};
  request.maxTokens = setting(defaults, "max_tokens", chosen.maxTokens).value_or(request.maxTokens);
  const auto topK = setting(defaults, "top_k", chosen.topK);
  const auto topP = setting(defaults, "top_p", chosen.topP),
             minP = setting<float>(defaults, "min_p");
  request.sampler = {
      // A filter would mean nothing at temperature 0.
      .temperature =
          setting(defaults, "temp", chosen.temperature).value_or(topK || topP || minP ? 1 : 0),
      .topK = topK.value_or(0),
      .topP = topP.value_or(1),
      .minP = minP.value_or(0),
      .repetitionPenalty = setting<float>(defaults, "repetition_penalty").value_or(1),
      .presencePenalty = setting<float>(defaults, "presence_penalty").value_or(0),
      .frequencyPenalty = setting<float>(defaults, "frequency_penalty").value_or(0),
      .seed = setting(defaults, "seed", chosen.seed).value_or(randomSeed())};
  return request;
}

} // namespace

struct Generator::Parts {
  Parts(const LocatedModel &located, const Options &options)
      : model(located, loadOptions(located.settings, options)), defaults(located.settings.run) {
    defaults.merge(samplingDefaults(model.checkpoint()));
  }

  Result run(Prompt prompt, const Sampling &sampling, const OnText &onText) {
    Request request = makeRequest(defaults, sampling);
    request.prompt = std::move(prompt);
    // The caller's exception ends this reply only. Inside the scheduler it would end all to come.
    bool cancelled = false;
    std::exception_ptr thrown;
    Listener listener{.isCancelled = [&] { return cancelled || thrown; }};
    listener.onToken = [&](const TokenEvent &event) {
      try {
        if (onText && !event.text.empty() && !cancelled && !thrown)
          cancelled = !onText(event.text);
      } catch (...) {
        thrown = std::current_exception();
      }
    };
    Completion reply = scheduler->complete(std::move(request), listener);
    if (thrown)
      std::rethrow_exception(thrown);
    return {std::move(reply.text), std::move(reply.tokens), finishReasonName(reply.reason)};
  }

  Model model;
  RunSettings defaults;
  std::unique_ptr<Scheduler> scheduler = model.makeScheduler();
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
  ChatPrompt prompt = parts->model.chatTemplate().prompt(body, parts->model.tokenizer());
  return parts->run({std::move(prompt.tokens), std::move(prompt.boundaries)}, sampling, onText);
}

Generator::Result Generator::complete(std::string_view prompt, const Sampling &sampling,
                                      const OnText &onText) {
  return parts->run({parts->model.tokenizer().encodePrompt(prompt)}, sampling, onText);
}

} // namespace mlxcel
