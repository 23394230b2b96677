#include "runtime/server/messages/MessagesRequest.h"

#include "runtime/server/Body.h"
#include "runtime/server/Translation.h"
#include "runtime/support/Text.h"

namespace mlxcel::server {
namespace {

using text::textMember;

/// Claude Code starts the system prompt with this. It changes, so no prefix could be reused.
constexpr std::string_view BillingBlock = "x-anthropic-billing-header:";

/// A string stands for one text block.
Json blocksOf(const Json &content, const std::string &where) {
  if (content.is_string())
    return Json::array({textPart(content.get<std::string_view>())});
  if (!content.is_array() && !content.is_null())
    refuseField(where, "must be a string or a list of blocks");
  return content;
}

/// Null for a block that is neither text nor an image.
Json asPart(const Json &block, const std::string &where) {
  const Json &source = jsonMember(block, "source");
  if (textMember(block, "type") == "text")
    return textPart(requireText(block, "text", where));
  if (textMember(block, "type") == "document" && textMember(source, "type") == "text")
    return textPart(requireText(source, "data", where));
  if (textMember(block, "type") == "image")
    return imagePart(textMember(source, "type") == "base64"
                         ? fmt::format("data:;base64,{}", requireText(source, "data", where))
                         : "");
  return nullptr;
}

Json requirePart(const Json &block, const std::string &where) {
  Json part = asPart(block, where);
  if (part.is_null())
    refuseField(where,
                fmt::format("has a block of type '{}', but this server reads only text and images",
                            printable(textMember(block, "type"))));
  return part;
}

void addSystem(Json &messages, const Json &content, const std::string &where) {
  Json parts = Json::array();
  for (const Json &block : blocksOf(content, where)) {
    const Json part = requirePart(block, where);
    if (part["type"] != "text")
      refuseField(where, "has an image, which only a user's message or a tool's result may");
    std::string_view text = textMember(part, "text");
    if (text.starts_with(BillingBlock))
      text = trimSpace(text.substr(std::min(text.find('\n'), text.size())));
    if (!text.empty())
      parts.push_back(textPart(text));
  }
  if (!parts.empty())
    messages.push_back({{"role", "system"}, {"content", std::move(parts)}});
}

Json toolMessage(const Json &result, const std::string &where) {
  Json parts = Json::array();
  if (jsonMember(result, "is_error") == true)
    parts.push_back(textPart("The call failed."));
  for (const Json &block : blocksOf(jsonMember(result, "content"), where)) {
    const Json part = asPart(block, where);
    parts.push_back(part.is_null() ? unreadablePart(textMember(block, "type")) : part);
  }
  return {{"role", "tool"},
          {"tool_call_id", requireText(result, "tool_use_id", where)},
          {"content", std::move(parts)}};
}

/// Results come first, since templates look for them right after their calls.
void addUser(Json &messages, const Json &content, const std::string &where) {
  const size_t before = messages.size();
  Json parts = Json::array();
  for (const Json &block : blocksOf(content, where)) {
    if (textMember(block, "type") == "tool_result")
      messages.push_back(toolMessage(block, where));
    else
      parts.push_back(requirePart(block, where));
  }
  if (!parts.empty() || messages.size() == before)
    messages.push_back({{"role", "user"}, {"content", std::move(parts)}});
}

void addAssistant(Json &messages, const Json &content, const std::string &where) {
  Json message = {{"role", "assistant"}, {"content", Json::array()}};
  for (const Json &block : blocksOf(content, where)) {
    const std::string_view type = textMember(block, "type");
    if (type == "tool_use")
      message["tool_calls"].push_back(chatCall(
          jsonMember(block, "id"), requireText(block, "name", where), jsonMember(block, "input")));
    else if (type == "thinking")
      message["content"].push_back(
          {{"type", type}, {"thinking", requireText(block, "thinking", where)}});
    else if (type != "redacted_thinking")
      message["content"].push_back(requirePart(block, where));
  }
  messages.push_back(std::move(message));
}

Json translateMessages(const Json &system, const Json &given) {
  if (!given.is_array() || given.empty())
    refuseField("messages", "must be a list of at least one message");
  Json messages = Json::array();
  addSystem(messages, system, "system");
  for (size_t index = 0; index < given.size(); ++index) {
    const std::string_view role = textMember(given[index], "role");
    if (role != "user" && role != "assistant" && role != "system")
      refuseField(fmt::format("messages[{}].role", index), "must be user, assistant or system");
    const auto add = role == "user" ? addUser : role == "assistant" ? addAssistant : addSystem;
    add(messages, jsonMember(given[index], "content"), fmt::format("messages[{}].content", index));
  }
  return messages;
}

Json translateTools(const Json &given) {
  Json tools = Json::array();
  requireList(given, "tools");
  for (const Json &tool : given)
    // One of another type is Anthropic's own, and has no schema to show.
    if (const std::string_view type = textMember(tool, "type"); type.empty() || type == "custom")
      tools.push_back(
          chatTool(requireText(tool, "name", "tools"), tool, jsonMember(tool, "input_schema")));
  return tools;
}

void translateToolChoice(Json &chat, const Json &choice) {
  const std::string_view type = textMember(choice, "type");
  if (type == "tool")
    chat["tool_choice"] = namedChoice(requireText(choice, "name", "tool_choice"));
  else if (type == "auto" || type == "any" || type == "none")
    chat["tool_choice"] = type == "any" ? "required" : type;
  else if (!choice.is_null())
    refuseField("tool_choice", "must have the type 'auto', 'any', 'tool' or 'none'");
  if (jsonMember(choice, "disable_parallel_tool_use") == true)
    chat["parallel_tool_calls"] = false;
}

void translateThinking(Json &chat, const Json &thinking, const Json &effort) {
  if (thinking.is_null())
    return;
  if (textMember(thinking, "type").empty())
    refuseField("thinking", "must have the type 'enabled', 'adaptive' or 'disabled'");
  chat["enable_thinking"] = thinking["type"] != "disabled";
  if (chat["enable_thinking"] == true && effort.is_string())
    chat["reasoning_effort"] = effort;
  if (thinking.contains("budget_tokens"))
    chat["reasoning_budget"] = thinking["budget_tokens"];
}

} // namespace

void translateMessagesRequest(Body &body) {
  Json &chat = body.json;
  const Json system = body.remove("system"), output = body.remove("output_config");
  chat["messages"] = translateMessages(system, body.remove("messages"));
  chat["tools"] = translateTools(body.remove("tools"));
  translateToolChoice(chat, body.remove("tool_choice"));
  translateThinking(chat, body.remove("thinking"), jsonMember(output, "effort"));
  body.move("stop_sequences", "stop");
  body.move("output_format", "response_format");
  if (const Json &format = jsonMember(output, "format"); !format.is_null())
    body.set("response_format", format, "output_config.format");
  body.call("reasoning_budget", "thinking.budget_tokens");
  refuseChatOnlyFields(body);
  for (const char *advisory : {"cache_control", "metadata", "context_management", "service_tier"})
    body.take(advisory);
}

} // namespace mlxcel::server
