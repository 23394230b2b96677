#include "runtime/text/chat/ChatRequest.h"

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

/// Gives the parts that hold text or an image, and moves those that hold thought to `reasoning`.
Json readParts(const Json &content, const std::string &where, std::string &reasoning) {
  Json parts = Json::array();
  for (const Json &part : content) {
    const std::string_view type = textMember(part, "type");
    if (type == "redacted_thinking")
      continue;
    if (type == "image_url") {
      parts.push_back({{"type", "image"}}); // As transformers gives it to a template.
      continue;
    }
    const bool isOwnKey = type == "refusal" || type == "thinking";
    if (!isOwnKey && type != "text" && type != "input_text" && type != "output_text")
      fail("'{}.content' has a part of type '{:.40}', but only text and image_url are supported",
           where, type);
    const std::string_view key = isOwnKey ? type : "text";
    const Json &text = jsonMember(part, key);
    if (!text.is_string())
      fail("'{}.content' has a part whose '{}' is not a string", where, key);
    if (type == "thinking")
      reasoning.append(reasoning.empty() ? "" : "\n").append(text.get<std::string_view>());
    else
      parts.push_back(type == "text" ? part : Json{{"type", "text"}, {"text", text}});
  }
  return parts;
}

void addRefusal(Json &content, const std::string &refusal) {
  if (content.is_string() ? content.get<std::string_view>().empty() : content.empty())
    content = refusal;
  else if (!refusal.empty() && content.is_array())
    content.push_back({{"type", "text"}, {"text", refusal}});
  else if (!refusal.empty())
    content = content.get<std::string>() + "\n" + refusal;
}

/// Clients send a JSON string, and templates want an object. What is none was once a model's reply,
/// perhaps cut short, and must not end the conversation.
Json readArguments(Json arguments) {
  for (int encodings = 0; encodings < 2 && arguments.is_string(); ++encodings) {
    const std::string text(trimSpace(arguments.get<std::string_view>()));
    if (text.empty() || Json::accept(text))
      arguments = text.empty() ? Json() : parseJson(text, "a call's arguments");
  }
  if (arguments.empty())
    return Json::object();
  return arguments.is_object() ? arguments : Json{{"arguments", arguments}};
}

void readCalls(Json &calls, const std::string &where) {
  if (!calls.is_array())
    fail("'{}.tool_calls' must be a list", where);
  for (Json &call : calls) {
    if (textMember(jsonMember(call, "function"), "name").empty())
      fail("'{}.tool_calls' has a call without a 'function.name'", where);
    Json &arguments = call["function"]["arguments"];
    arguments = readArguments(arguments);
  }
}

Json readMessage(const Json &original, const std::string &where) {
  const std::string_view role = textMember(original, "role");
  if (role.empty())
    fail("'{}' must be an object with a 'role'", where);
  const Json &content = jsonMember(original, "content");
  if (content.is_null() && role != "assistant" && role != "tool")
    fail("'{}.content' is missing", where);
  if (!content.is_null() && !content.is_string() && !content.is_array())
    fail("'{}.content' must be a string or a list of parts", where);

  // Templates test for a field's presence, so the nulls and empty lists of some clients must go.
  Json message = Json::object();
  for (const auto &[key, value] : original.get_ref<const Json::object_t &>())
    if (!value.is_null() && !(key == "tool_calls" && value.empty()))
      message.get_ref<Json::object_t &>().emplace_back(key, value);
  if (role == "developer")
    message["role"] = "system";
  std::string reasoning;
  if (content.is_array())
    message["content"] = readParts(content, where, reasoning);
  addRefusal(message["content"], std::string(textMember(original, "refusal")));
  if (message.contains("tool_calls"))
    readCalls(message["tool_calls"], where);
  if (!message.contains("reasoning_content") &&
      (!reasoning.empty() || jsonMember(original, "reasoning").is_string()))
    message["reasoning_content"] = reasoning.empty() ? original["reasoning"] : Json(reasoning);
  return message;
}

Value messageValues(const Json &messages) {
  jinja::List values;
  for (const Json &message : messages) {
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

const Json &answerSchema(const Json &request) {
  const Json &format = jsonMember(request, "response_format");
  const Json &nested = jsonMember(jsonMember(format, "json_schema"), "schema");
  return nested.is_null() ? jsonMember(format, "schema") : nested;
}

Json readMessages(const Json &request) {
  const Json &given = jsonMember(request, "messages");
  if (!given.is_array() || given.empty())
    fail("'messages' must be a list of at least one message");
  Json messages = Json::array();
  for (const Json &message : given)
    messages.push_back(readMessage(message, fmt::format("messages[{}]", messages.size())));
  return messages;
}

std::string contentText(const Json &message) {
  const Json &content = message["content"];
  if (content.is_string())
    return content;
  std::string text;
  for (const Json &part : content)
    text.append(&part == &content.front() ? "" : "\n").append(textMember(part, "text"));
  return text;
}

jinja::Dict templateVariables(const Json &request, const Json &messages) {
  jinja::Dict variables;
  auto set = [&](std::string_view name, Value value) {
    variables.emplace_back(Value::string(name), std::move(value));
  };
  set("add_generation_prompt", Value::boolean(true));
  set("tools", readTools(request));
  set("documents", toValue(jsonMember(request, "documents")));
  const auto setThinking = [&](const Json &thinks) {
    set("enable_thinking", toValue(thinks));
    set("thinking", toValue(thinks)); // Granite's name for it.
  };
  if (const Json &effort = jsonMember(request, "reasoning_effort"); !effort.is_null()) {
    if (!effort.is_string())
      fail("'reasoning_effort' must be a string");
    set("reasoning_effort", toValue(effort));
    // Muse Glimmer's name for it. That model always thinks, and has no level below this.
    set("reasoning_strength", toValue(effort == "none" || effort == "minimal" ? "low" : effort));
    setThinking(effort != "none");
  }
  if (const Json &thinks = jsonMember(request, "enable_thinking"); !thinks.is_null()) {
    if (!thinks.is_boolean())
      fail("'enable_thinking' must be true or false");
    setThinking(thinks);
  }
  if (const Json &options = jsonMember(request, "chat_template_kwargs"); !options.is_null()) {
    if (!options.is_object())
      fail("'chat_template_kwargs' must be an object");
    if (const Json &thinks = jsonMember(options, "enable_thinking"); !thinks.is_null())
      setThinking(thinks);
    for (const auto &[name, value] : options.get_ref<const Json::object_t &>())
      set(name, toValue(value));
  }
  set("messages", messageValues(messages));
  return variables;
}

} // namespace mlxcel::text
