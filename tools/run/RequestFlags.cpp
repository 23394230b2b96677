#include "tools/run/RequestFlags.h"

#include "runtime/bundle/ModelSource.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/engine/RequestSettings.h"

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
  return requestFrom(settings.all());
}

void addSamplerFields(Settings &settings, const Json &request) {
  constexpr std::pair<const char *, const char *> KeyOfField[] = {
      {"max_tokens", "max_tokens"},
      {"max_completion_tokens", "max_tokens"},
      {"temperature", "temp"},
      {"top_k", "top_k"},
      {"top_p", "top_p"},
      {"min_p", "min_p"},
      {"repetition_penalty", "repetition_penalty"},
      {"presence_penalty", "presence_penalty"},
      {"frequency_penalty", "frequency_penalty"},
      {"seed", "seed"},
      {"stop", "stop"},
      {"ignore_eos", "ignore_eos"}};
  RunSettings fields;
  for (const auto &[field, key] : KeyOfField) {
    std::vector<std::string> values;
    for (const Json &value : jsonMember(request, field)) // A scalar is its own only item.
      values.push_back(value.is_string() ? value.get<std::string>() : value.dump());
    if (!values.empty())
      fields[key] = values;
  }
  settings.addDefaults(fields, settings.text("request"));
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
