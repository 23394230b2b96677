#include "runtime/server/responses/ResponsesRequest.h"

#include "runtime/server/Body.h"
#include "runtime/server/Translation.h"
#include "runtime/text/Strings.h"

namespace mlxcel::server {
namespace {

using text::textMember;

std::string functionName(std::string_view space, std::string_view name) {
  return fmt::format("{}{}{}", space, space.empty() || space.ends_with('_') ? "" : "__", name);
}

std::string calledName(const Json &call, const std::string &where) {
  return functionName(textMember(call, "namespace"), requireText(call, "name", where));
}

Json partsOf(const Json &content, const std::string &where, bool isResult) {
  if (content.is_string())
    return Json::array({textPart(content.get<std::string_view>())});
  if (!content.is_array() && !content.is_null())
    refuseField(where, "must have a string or a list of parts");
  Json parts = Json::array();
  for (const Json &part : content) {
    const std::string_view type = textMember(part, "type");
    if (type == "refusal" || type.ends_with("text"))
      parts.push_back(textPart(requireText(part, type == "refusal" ? type : "text", where)));
    else if (type == "input_image")
      parts.push_back(imagePart(textMember(part, "image_url")));
    else if (isResult)
      parts.push_back(unreadablePart(type));
    else
      refuseField(where,
                  fmt::format("has a part of type '{}', but this server reads only text and images",
                              printable(type)));
  }
  return parts;
}

Json thoughtParts(const Json &item, const std::string &where) {
  Json parts = partsOf(jsonMember(item, "content"), where, false);
  if (std::string_view sealed = textMember(item, "encrypted_content");
      parts.empty() && text::consume(sealed, SealedThought))
    parts.push_back(textPart(sealed));
  if (parts.empty())
    parts = partsOf(jsonMember(item, "summary"), where, false);
  for (Json &part : parts)
    part = {{"type", "thinking"}, {"thinking", part["text"]}};
  return parts;
}

/// A run of the assistant's items is one turn.
Json &assistantTurn(Json &messages) {
  if (messages.empty() || messages.back()["role"] != "assistant")
    messages.push_back({{"role", "assistant"}, {"content", Json::array()}});
  return messages.back();
}

void addItem(Json &messages, const Json &item, const std::string &where) {
  const std::string_view type = textMember(item, "type"), role = textMember(item, "role");
  const bool isMessage = type == "message" || (type.empty() && !role.empty());
  if (type == "reasoning" || (isMessage && role == "assistant")) {
    Json &content = assistantTurn(messages)["content"];
    std::ranges::copy(isMessage ? partsOf(jsonMember(item, "content"), where, false)
                                : thoughtParts(item, where),
                      std::back_inserter(content));
  } else if (isMessage) {
    messages.push_back({{"role", requireText(item, "role", where)},
                        {"content", partsOf(jsonMember(item, "content"), where, false)}});
  } else if (type == "function_call" || type == "custom_tool_call") {
    const Json arguments = type == "function_call" ? jsonMember(item, "arguments")
                                                   : Json{{"input", jsonMember(item, "input")}};
    assistantTurn(messages)["tool_calls"].push_back(
        chatCall(jsonMember(item, "call_id"), calledName(item, where), arguments));
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.push_back({{"role", "tool"},
                        {"tool_call_id", requireText(item, "call_id", where)},
                        {"content", partsOf(jsonMember(item, "output"), where, true)}});
  } else if (type.empty() || type == "item_reference") {
    refuseField(where, "must be a whole item: this server stores none to refer to");
  } else if (type != "web_search_call" && type != "image_generation_call") { // Of another server.
    refuseField(where, fmt::format("has the type '{}', which is not supported", printable(type)));
  }
}

Json translateInput(const Json &instructions, const Json &input) {
  Json messages = Json::array();
  if (instructions.is_string() ? !instructions.get<std::string_view>().empty()
                               : !instructions.is_null())
    messages.push_back(
        {{"role", "system"}, {"content", partsOf(instructions, "instructions", false)}});
  if (input.is_string())
    messages.push_back({{"role", "user"}, {"content", input}});
  else if (!input.is_array())
    messages.clear();
  for (size_t index = 0; input.is_array() && index < input.size(); ++index)
    addItem(messages, input[index], fmt::format("input[{}]", index));
  if (messages.empty())
    refuseField("input", "must be a string or a list of at least one item");
  return messages;
}

Json textParameters(const Json &tool) {
  Json input = {{"type", "string"}};
  if (const Json &format = jsonMember(tool, "format"); format.contains("definition"))
    input["description"] = fmt::format("Text of this {} grammar:\n{}", textMember(format, "syntax"),
                                       textMember(format, "definition"));
  return {{"type", "object"}, {"properties", {{"input", input}}}, {"required", {"input"}}};
}

/// Tools of any other type run on OpenAI's side, and are left out.
void addTools(Json &functions, const Json &tools, std::string_view space,
              ResponsesContext &context) {
  requireList(tools, "tools");
  for (const Json &tool : tools) {
    const std::string_view type = requireText(tool, "type", "tools");
    if (type == "namespace")
      addTools(functions, jsonMember(tool, "tools"), requireText(tool, "name", "tools"), context);
    if (type != "function" && type != "custom")
      continue;
    const std::string own(requireText(tool, "name", "tools")), name = functionName(space, own);
    if (!context.tools.try_emplace(name, own, std::string(space), type == "custom").second)
      refuseField("tools", fmt::format("has two that are named '{}'", printable(name)));
    functions.push_back(chatTool(
        name, tool, type == "custom" ? textParameters(tool) : jsonMember(tool, "parameters")));
  }
}

Json translateToolChoice(const Json &choice) {
  if (!choice.is_object())
    return choice;
  if (textMember(choice, "type") != "allowed_tools")
    return namedChoice(calledName(choice, "tool_choice"));
  Json allowed = {{"mode", jsonMember(choice, "mode")}, {"tools", Json::array()}};
  for (const Json &tool : jsonMember(choice, "tools"))
    if (tool.contains("name"))
      allowed["tools"].push_back(namedChoice(calledName(tool, "tool_choice")));
  return {{"type", "allowed_tools"}, {"allowed_tools", allowed}};
}

Json echoedFields(const Json &request) {
  Json echoed = {{"parallel_tool_calls", true}, {"tool_choice", "auto"}, {"tools", Json::array()}};
  for (const char *name : {"parallel_tool_calls", "tool_choice", "tools", "instructions", "text",
                           "max_output_tokens", "metadata", "reasoning", "temperature", "top_p"})
    if (const Json &value = jsonMember(request, name); !value.is_null())
      echoed[name] = value;
  return echoed;
}

} // namespace

ResponsesContext translateResponsesRequest(Body &body) {
  for (const char *stored : {"previous_response_id", "conversation", "prompt", "background"})
    if (const Json &value = body.take(stored); !value.is_null() && value != false)
      refuseField(stored, "needs storage, and this server keeps none: send the history in 'input'");
  ResponsesContext context{.echoed = echoedFields(body.json)};
  for (const Json &wish : body.take("include"))
    context.wantsSealedThought |= wish == "reasoning.encrypted_content";

  const Json instructions = body.remove("instructions");
  body.set("messages", translateInput(instructions, body.remove("input")), "input");
  Json functions = Json::array();
  addTools(functions, body.remove("tools"), "", context);
  body.json["tools"] = std::move(functions);
  body.json["tool_choice"] = translateToolChoice(body.remove("tool_choice"));
  body.move("max_output_tokens", "max_tokens");
  body.set("response_format", jsonMember(body.remove("text"), "format"), "text.format");
  body.set("reasoning_effort", jsonMember(body.remove("reasoning"), "effort"), "reasoning.effort");
  refuseChatOnlyFields(body);
  for (const char *advisory : {"store", "metadata", "prompt_cache_key", "stream_options"})
    body.take(advisory);
  return context;
}

} // namespace mlxcel::server
