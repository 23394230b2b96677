#include "tools/run/RequestFlags.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/engine/RequestSettings.h"
#include "runtime/settings/CheckpointDefaults.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace mlxcel {

engine::Request requestDefaults(Settings settings, const Checkpoint &checkpoint) {
  settings.addDefaults(samplingDefaults(checkpoint), checkpoint.path().string());
  return engine::requestFrom(settings.all());
}

void addSamplerFields(Settings &settings, const Json &request) {
  RunSettings fields;
  for (const Option &option : allOptions())
    for (const std::string &name : option.also.fields) {
      std::vector<std::string> values;
      for (const Json &value : jsonMember(request, name)) // A scalar is its own only item.
        values.push_back(value.is_string() ? value.get<std::string>() : value.dump());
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
  Json &own = request["chat_template_kwargs"];
  if (own.is_object())
    variables.update(own);
  if (own.is_object() || own.is_null())
    own = std::move(variables);
}

} // namespace mlxcel
