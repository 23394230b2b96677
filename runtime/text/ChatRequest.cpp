#include "runtime/text/ChatRequest.h"

#include "runtime/support/Error.h"
#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"
#include "runtime/text/jinja/Limits.h"

namespace mlxcel::text {
namespace {

using jinja::Value;

constexpr std::string_view Roles[] = {"system", "user", "assistant", "tool"};

Value toValue(const Json &json, int depth = 0) {
  jinja::checkDepth(depth);
  if (json.is_string())
    return Value::string(MarkedText(json.get<std::string>(), true));
  if (json.is_array()) {
    jinja::List items;
    for (const Json &item : json)
      items.push_back(toValue(item, depth + 1));
    return Value::list(std::move(items));
  }
  if (json.is_object()) {
    jinja::Dict members;
    for (const auto &[key, value] : json.get_ref<const Json::object_t &>())
      members.emplace_back(Value::string(MarkedText(key, true)), toValue(value, depth + 1));
    return Value::dict(std::move(members));
  }
  if (json.is_boolean())
    return Value::boolean(json.get<bool>());
  if (json.is_number_float() || (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX))
    return Value::real(json.get<double>());
  return json.is_number() ? Value::integer(json.get<int64_t>()) : Value::none();
}

/// Also checks it. Parts are joined by newlines.
std::string contentText(const Json &content, const std::string &where) {
  if (content.is_string() || content.is_null())
    return content.is_null() ? "" : content.get<std::string>();
  if (!content.is_array())
    fail("'{}.content' must be a string or a list of parts", where);
  std::string text;
  for (const Json &part : content) {
    if (textMember(part, "type") != "text")
      fail("'{}.content' has a part of type '{:.40}', but only 'text' is supported", where,
           textMember(part, "type"));
    if (!jsonMember(part, "text").is_string())
      fail("'{}.content' has a part whose 'text' is not a string", where);
    text.append(&part == &content.front() ? "" : "\n").append(textMember(part, "text"));
  }
  return text;
}

/// Clients send arguments as a JSON string, and templates want an object.
void parseArguments(Json &calls, const std::string &where) {
  if (!calls.is_array())
    fail("'{}.tool_calls' must be a list", where);
  for (Json &call : calls) {
    if (textMember(jsonMember(call, "function"), "name").empty())
      fail("'{}.tool_calls' has a call without a 'function.name'", where);
    Json &arguments = call["function"]["arguments"];
    std::string_view text = trimSpace(textMember(call["function"], "arguments"));
    if (!text.empty())
      arguments = parseJson(text, fmt::format("'{}.tool_calls[].function.arguments'", where));
    else if (arguments.is_string() || arguments.is_null())
      arguments = Json::object();
  }
}

Json normalizeMessage(const Json &original, const std::string &where, bool readsParts) {
  std::string_view role = textMember(original, "role");
  if (role.empty())
    fail("'{}' must be an object with a 'role'", where);
  const Json &content = jsonMember(original, "content");
  if (content.is_null() && role != "assistant")
    fail("'{}.content' is missing", where);
  std::string text = contentText(content, where);

  // Templates test for a field's presence, so the nulls and empty lists of some clients must go.
  Json message = Json::object();
  for (const auto &[key, value] : original.get_ref<const Json::object_t &>())
    if (!value.is_null() && !(key == "tool_calls" && value.empty()))
      message.get_ref<Json::object_t &>().emplace_back(key, value);
  if (role == "developer")
    message["role"] = "system";
  if (!content.is_array() || content.empty() || !readsParts)
    message["content"] = std::move(text);
  if (message.contains("tool_calls"))
    parseArguments(message["tool_calls"], where);
  if (jsonMember(message, "reasoning").is_string() && !message.contains("reasoning_content"))
    message["reasoning_content"] = jsonMember(original, "reasoning");
  return message;
}

Value readMessages(const Json &messages, const TemplateAbilities &abilities) {
  if (!messages.is_array() || messages.empty())
    fail("'messages' must be a list of at least one message");
  std::vector<Json> normalized;
  for (size_t i = 0; i < messages.size(); ++i) {
    std::string where = fmt::format("messages[{}]", i);
    Json message = normalizeMessage(messages[i], where, abilities.readsParts);
    if (message["role"] == "system" && i > 0 && !abilities.readsLaterSystem) {
      if (normalized.size() == 1 && normalized[0]["role"] == "system") {
        Json &first = normalized[0]["content"];
        if (!first.is_string())
          first = contentText(first, where);
        first.get_ref<std::string &>() += "\n\n" + contentText(message["content"], where);
        continue;
      }
      message["role"] = "user"; // Moving it to the front would change the whole prefix.
    }
    normalized.push_back(std::move(message));
  }

  jinja::List values;
  for (const Json &message : normalized) {
    jinja::Dict members = toValue(message).asDict();
    if (auto role = std::ranges::find(Roles, textMember(message, "role")); role != std::end(Roles))
      assign(members, Value::string("role"), Value::string(*role));
    values.push_back(Value::dict(std::move(members)));
  }
  return Value::list(std::move(values));
}

Value readTools(const Json &request) {
  const Json &tools = jsonMember(request, "tools");
  if (!tools.is_null() && !tools.is_array())
    fail("'tools' must be a list");
  for (const Json &tool : tools)
    if (!tool.is_object())
      fail("'tools' must hold objects");
  return offersTools(request) ? toValue(tools) : Value::none();
}

} // namespace

bool offersTools(const Json &request) {
  return !jsonMember(request, "tools").empty() && textMember(request, "tool_choice") != "none";
}

jinja::Dict templateVariables(const Json &request, const TemplateAbilities &abilities) {
  jinja::Dict variables;
  auto set = [&](std::string_view name, Value value) {
    variables.emplace_back(Value::string(name), std::move(value)); // The last of a name wins.
  };
  set("add_generation_prompt", Value::boolean(true));
  set("tools", readTools(request));
  set("documents", toValue(jsonMember(request, "documents")));
  if (const Json &effort = jsonMember(request, "reasoning_effort"); !effort.is_null()) {
    if (!effort.is_string())
      fail("'reasoning_effort' must be a string");
    set("reasoning_effort", toValue(effort));
    set("enable_thinking", Value::boolean(effort != "none"));
  }
  if (const Json &options = jsonMember(request, "chat_template_kwargs"); !options.is_null()) {
    if (!options.is_object())
      fail("'chat_template_kwargs' must be an object");
    for (const auto &[name, value] : options.get_ref<const Json::object_t &>())
      set(name, toValue(value));
  }
  set("messages", readMessages(jsonMember(request, "messages"), abilities));
  return variables;
}

} // namespace mlxcel::text
