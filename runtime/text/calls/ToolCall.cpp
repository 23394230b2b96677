#include "runtime/text/calls/ToolCall.h"

#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"
#include "runtime/text/calls/Literal.h"
#include "runtime/text/calls/XmlCall.h"

namespace mlxcel::text {
namespace {

const Json &parametersOf(const Json &tools, std::string_view name) {
  return jsonMember(findFunction(tools, name), "parameters");
}

std::optional<ToolCall> makeCall(std::string_view name, const Json &arguments) {
  if (!arguments.is_object())
    return std::nullopt;
  return ToolCall{std::string(name), compactJson(arguments)};
}

std::optional<ToolCall> readJsonCall(std::string_view &text, const Json &tools, bool isBare) {
  // The name, which chooses the schema, may come last. So the text is read twice.
  std::string_view untyped = text;
  const std::string name(textMember(readLiteral(untyped, {}), "name"));
  const Json &parameters = parametersOf(tools, name);
  const Json schema = {{"properties", {{"arguments", parameters}, {"parameters", parameters}}}};
  Json call = readLiteral(text, ValueSchema(schema, &parameters));
  skipTo(text, ";");
  if (name.empty())
    return std::nullopt;

  const char *key = call.contains("arguments") ? "arguments" : "parameters";
  Json arguments = jsonMember(call, key);
  for (const char *known : {"name", "type", "id", key})
    call.erase(known);
  // Another key holds arguments that went astray. With no tags, this may be an answer in JSON.
  if (!call.empty() || (isBare && arguments.is_null()))
    return std::nullopt;
  if (arguments.is_string()) {
    const std::string written = arguments;
    arguments = trimSpace(written).empty() ? Json() : typeText(written, ValueSchema(parameters));
  }
  return makeCall(name, arguments.is_null() ? Json::object() : arguments);
}

std::optional<ToolCall> readGemmaCall(std::string_view &text, const Json &tools) {
  if (!consume(text, callKeyword(ToolSyntax::Gemma)))
    return std::nullopt;
  std::string_view name = text.substr(0, text.find_first_of("{("));
  text.remove_prefix(name.size());
  name = trimSpace(name);
  if (findFunction(tools, name).is_null()) {
    const std::string_view withoutNamespace = name.substr(name.find_last_of(":.") + 1);
    if (!isPlainName(replaceAll(name, ":", "")))
      return std::nullopt;
    if (!findFunction(tools, withoutNamespace).is_null())
      name = withoutNamespace;
  }
  return makeCall(name, readLiteral(text, ValueSchema(parametersOf(tools, name)), Literals::Gemma));
}

} // namespace

std::vector<ToolCall> parseToolCalls(ToolSyntax syntax, CallText text, const Json &tools) {
  const std::string_view open = callTags(syntax).open;
  std::vector<ToolCall> calls;
  for (std::string_view &body = text.body; !(body = trimLeft(body)).empty();) {
    if (!open.empty() && consume(body, open)) // Doubled, or the call before it was not closed.
      continue;
    std::optional<ToolCall> call;
    if (syntax == ToolSyntax::Gemma)
      call = readGemmaCall(body, tools);
    else if (syntax == ToolSyntax::Xml && body.starts_with('<'))
      call = readXmlCall(body, text.isClosed, tools);
    else
      call = readJsonCall(body, tools, syntax == ToolSyntax::BareJson);
    // With no tag to announce it, only the name tells a call from other text.
    if (!call || (!text.isOpened && findFunction(tools, call->name).is_null()))
      return {};
    calls.push_back(std::move(*call));
  }
  return calls;
}

std::string_view callKeyword(ToolSyntax syntax) {
  return syntax == ToolSyntax::Gemma ? "call:" : syntax == ToolSyntax::Xml ? FunctionTags.open : "";
}

} // namespace mlxcel::text
