#include "tools/run/RequestFlags.h"

#include "runtime/support/FieldError.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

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
