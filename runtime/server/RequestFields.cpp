#include "runtime/server/RequestFields.h"

#include "runtime/constraint/Constraint.h"
#include "runtime/engine/Model.h"
#include "runtime/engine/RequestSettings.h"
#include "runtime/server/Body.h"
#include "runtime/server/Limits.h"
#include "runtime/settings/OptionTable.h"

#include <cfloat>
#include <charconv>
#include <climits>

namespace mlxcel::server {
namespace {

/// Fields of OpenAI's and of other servers that would change the answer, and are not implemented.
/// Each comes with the values that ask for nothing.
constexpr std::string_view UnsupportedFields = R"({
  "modalities": [["text"]], "functions": [[]], "function_call": ["none"], "audio": [],
  "web_search_options": [], "best_of": [1], "suffix": [""], "use_beam_search": [false],
  "bad_words": [[]],
  "allowed_token_ids": [], "truncate_prompt_tokens": [], "include_stop_str_in_output": [false],
  "chat_template": [],
  "typical_p": [1], "tfs_z": [1], "top_a": [0], "mirostat": [0], "dry_multiplier": [0],
  "xtc_probability": [0], "dynatemp_range": [0]
})";

void refuseUnsupported(Body &body) {
  static const Json fields = parseJson(UnsupportedFields, "the unsupported fields");
  for (const auto &[name, harmless] : fields.get_ref<const Json::object_t &>()) {
    const Json &value = body.take(name);
    if (!value.is_null() && std::find(harmless.begin(), harmless.end(), value) == harmless.end())
      throw HttpError(400,
                      harmless.empty() ? fmt::format("'{}' is not supported", name)
                                       : fmt::format("'{}' is supported only as one of {}", name,
                                                     harmless.dump()),
                      name, "unsupported_parameter");
  }
}

std::map<int32_t, float> readLogitBias(const Json &field) {
  if (!field.is_null() && !field.is_object())
    refuseField("logit_bias", "must be an object");
  std::map<int32_t, float> biases;
  for (const auto &entry : field.items()) {
    const std::string &key = entry.key();
    const Json &bias = entry.value();
    int32_t id = -1;
    bool isId = std::from_chars(key.data(), key.data() + key.size(), id).ptr == &key[key.size()];
    if (!isId || id < 0 || !bias.is_number() || std::abs(bias.get<double>()) > 100)
      refuseField("logit_bias", "must map token ids to numbers from -100 to 100");
    biases[id] = bias.get<float>();
  }
  return biases;
}

std::vector<std::string> readStrings(const Json &field, const std::string &name) {
  std::vector<std::string> strings;
  for (const Json &item : field) { // A string is its own only item.
    if (!item.is_string() || field.is_object())
      refuseField(name, "must be a string or a list of strings");
    strings.push_back(item.get<std::string>());
    if (strings.size() > limits::StopStrings || strings.back().size() > limits::StopStringBytes)
      refuseField(name, fmt::format("takes at most {} strings of {} bytes", limits::StopStrings,
                                    limits::StopStringBytes));
  }
  return strings;
}

/// The values of a field that is there, as they would be typed after the option's flag.
std::vector<std::string> readField(Body &body, const std::string &name, const Option &option) {
  const Bounds range = option.also.fieldRange.value_or(option.range);
  const auto spell = [&](double number) {
    return std::vector{fmt::format("{}", std::max(number, option.range.least))};
  };
  const Json &field = body.take(name);
  switch (option.type) {
  case Option::Switch:
    return {*body.flag(name) ? "true" : "false"};
  case Option::Integer:
    return spell(*body.integer(name, int(std::max<double>(range.least, INT_MIN)),
                               int(std::min<double>(range.most, INT_MAX))));
  case Option::Number:
    return spell(*body.number(name, range.least, std::min<double>(range.most, FLT_MAX)));
  case Option::Seed:
    if (!field.is_number_integer())
      refuseField(name, "must be an integer");
    return {std::to_string(field.get<uint64_t>())};
  case Option::Texts:
    return readStrings(field, name);
  default:
    return {*body.text(name)};
  }
}

RunSettings readSettings(Body &body) {
  RunSettings settings;
  for (const Option &option : allOptions())
    for (const std::string &name : option.also.fields)
      if (const Json &field = body.take(name);
          !field.is_null() &&
          !(option.also.minusOneIsUnset && field.is_number() && field.get<double>() == -1))
        settings[option.key()] = readField(body, name, option);
  return settings;
}

} // namespace

engine::Request readRequestFields(Body &body, engine::Request request, const engine::Model &model,
                                  text::ChatPrompt *chat) {
  refuseUnsupported(body);
  engine::applySettings(request, readSettings(body));
  request.sampler.logitBias = readLogitBias(body.take("logit_bias"));
  if (const Json &ids = body.take("stop_token_ids"); !ids.is_null())
    request.stopTokens = readTokenIds(ids, "stop_token_ids");
  if (request.stopTokens.size() > limits::StopTokens)
    refuseField("stop_token_ids", fmt::format("holds more than {} ids", limits::StopTokens));
  for (const std::string &name : constraint::Constraint::fields())
    body.take(name);
  body.remarks = engine::constrain(request, model.grammars(), body.json, chat);
  return request;
}

} // namespace mlxcel::server
