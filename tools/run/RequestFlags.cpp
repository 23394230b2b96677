#include "tools/run/RequestFlags.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/engine/Model.h"
#include "runtime/settings/CheckpointDefaults.h"
#include "runtime/support/FieldError.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace mlxcel {
namespace {

/// As it would be typed after the flag.
std::string spellField(const Json &value, const Option &option) {
  if (value.is_number_float())
    return fmt::format("{}", value.get<double>());
  if (option.type == Option::Integer && option.also.fieldRange &&
      value == option.also.fieldRange->least)
    return fmt::format("{}", option.range.least);
  return value.is_string() ? value.get<std::string>() : value.dump();
}

} // namespace

engine::Request requestDefaults(Settings settings, const Checkpoint &checkpoint) {
  settings.addDefaults(samplingDefaults(checkpoint), checkpoint.path().string());
  return engine::requestFrom(settings.all());
}

void addSamplerFields(Settings &settings, const Json &request) {
  RunSettings fields;
  for (const Option &option : allOptions())
    for (const std::string &name : option.also.fields) {
      const Json &field = jsonMember(request, name);
      if (option.also.minusOneIsUnset && field.is_number() && field.get<double>() == -1)
        continue;
      std::vector<std::string> values;
      for (const Json &value : field) // A scalar is its own only item.
        values.push_back(spellField(value, option));
      if (!values.empty())
        fields[option.key()] = values;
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
  if (!jsonMember(request, "reasoning_effort").is_null() ||
      !jsonMember(request, "enable_thinking").is_null())
    variables.erase("enable_thinking"); // The request's own word counts.
  Json &own = request["chat_template_kwargs"];
  if (own.is_object())
    variables.update(own);
  if (own.is_object() || own.is_null())
    own = std::move(variables);
}

void addConstraintFlags(Json &request, const Settings &settings) {
  settings.allowOneOf({"json_schema", "regex", "grammar"});
  Json wanted;
  if (settings.has("json_schema"))
    wanted["json"] = readJsonFile(settings.path("json_schema"));
  else if (settings.has("regex"))
    wanted["regex"] = settings.text("regex");
  else if (settings.has("grammar"))
    wanted["grammar"] = readTextFile(settings.path("grammar"));
  if (wanted.is_null() || !request.is_object())
    return;
  request.erase("response_format");
  request["structured_outputs"] = std::move(wanted);
}

void constrainReply(engine::Request &request, const engine::Model &model, const Json &body,
                    text::ChatPrompt *chat, const Settings &settings) {
  try {
    for (const std::string &omission : engine::constrain(request, model.grammars(), body, chat))
      note("note: {}", omission);
  } catch (const FieldError &error) {
    for (const char *key : {"json_schema", "regex", "grammar"})
      if (settings.has(key) && error.field == "structured_outputs")
        fail("{} {}", optionWithKey(key).label(), error.problem);
    throw;
  }
}

} // namespace mlxcel
