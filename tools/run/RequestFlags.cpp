#include "tools/run/RequestFlags.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/checkpoint/source/ModelSource.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace mlxcel {

Flags samplerFlags() {
  return {
      {"-n,--max-tokens", Flag::Integer, "N", "The most new tokens; default: fill the context"},
      {"--temp", Flag::Number, "T", "Temperature, 0 for greedy; default: the checkpoint's"},
      {"--top-k", Flag::Integer, "K", "Keep the K likeliest tokens; 0 keeps all"},
      {"--top-p", Flag::Number, "P", "Keep the likeliest tokens up to this share", 0, 1},
      {"--min-p", Flag::Number, "P", "Keep tokens at least P times as likely as the best", 0, 1},
      {"--repetition-penalty", Flag::Number, "R", "Divides the logits of tokens seen before", 0.01},
      {"--presence-penalty", Flag::Number, "P", "Lowers tokens that the reply has used", -100, 100},
      {"--frequency-penalty", Flag::Number, "P", "The same, for each use", -100, 100},
      {"--seed", Flag::Integer, "N", "Makes sampling repeatable", 0, 0x1p63},
      {"--stop", Flag::Texts, "TEXT", "End the reply before this text; repeatable"},
      {"--ignore-eos", Flag::Switch, "", "Go on past an end-of-sequence token"},
  };
}

Flags templateFlags() {
  return {
      {"--system", Flag::Text, "TEXT", "The system message"},
      {"--chat-template-kwargs", Flag::Text, "JSON",
       R"(Variables for the chat template, as {"enable_thinking": false})"},
      {"--chat-template-file", Flag::Text, "FILE", "A Jinja template in place of the model's"},
  };
}

Request requestDefaults(Settings settings, const Checkpoint &checkpoint) {

  settings.addDefaults(samplingDefaults(checkpoint), checkpoint.path().string());
  // A filter would mean nothing at temperature 0.
  const bool samples = settings.has("top_k") || settings.has("top_p") || settings.has("min_p");

  Request request;
  Sampler &sampler = request.sampler;
  sampler.temperature = float(settings.number("temp").value_or(samples ? 1 : 0));
  sampler.topK = int(settings.integer("top_k").value_or(0));
  sampler.topP = float(settings.number("top_p").value_or(1));
  sampler.minP = float(settings.number("min_p").value_or(0));
  sampler.repetitionPenalty = float(settings.number("repetition_penalty").value_or(1));
  sampler.presencePenalty = float(settings.number("presence_penalty").value_or(0));
  sampler.frequencyPenalty = float(settings.number("frequency_penalty").value_or(0));
  sampler.seed = settings.has("seed") ? *settings.integer("seed") : randomSeed();
  request.maxTokens = int(settings.integer("max_tokens").value_or(request.maxTokens));
  request.stops = settings.texts("stop");
  request.ignoreEos = settings.isOn("ignore_eos");
  return request;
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
  Json &own = request["chat_template_kwargs"];
  if (own.is_object())
    variables.update(own);
  if (own.is_object() || own.is_null())
    own = std::move(variables);
}

} // namespace mlxcel
