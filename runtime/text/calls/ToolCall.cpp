#include "runtime/text/calls/ToolCall.h"

#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"
#include "runtime/text/calls/KeyValueCall.h"
#include "runtime/text/calls/Literal.h"
#include "runtime/text/calls/XmlCall.h"

namespace mlxcel::text {
namespace {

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
  if (!consume(text, callSyntax(ToolSyntax::Gemma).keyword))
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

/// f(a=1)
std::optional<ToolCall> readPythonCall(std::string_view &text, const Json &tools) {
  const std::string_view name = text.substr(0, text.find('('));
  text.remove_prefix(name.size());
  if (!isPlainName(name))
    return std::nullopt;
  return makeCall(name, readLiteral(text, ValueSchema(parametersOf(tools, name)), Literals::Gemma));
}

/// f[ARGS]{"a": 1}, perhaps with an id between the two.
std::optional<ToolCall> readNamedCall(std::string_view &text, const Json &tools) {
  const std::string_view head = takeUntil(text, MistralArguments).value_or("");
  const std::string_view name = trimSpace(head.substr(0, head.find(MistralCallId)));
  if (!isPlainName(name))
    return std::nullopt;
  return makeCall(name, readLiteral(text, ValueSchema(parametersOf(tools, name))));
}

std::optional<ToolCall> readCall(ToolSyntax syntax, CallText &call, const Json &tools) {
  std::string_view &text = call.body = trimLeft(call.body);
  const CallBody body = callSyntax(syntax).body;
  if (body == CallBody::Gemma)
    return readGemmaCall(text, tools);
  if (body == CallBody::KeyValue && !text.starts_with('{'))
    return readKeyValueCall(text, tools);
  if (body == CallBody::Named)
    return readNamedCall(text, tools);
  if (body == CallBody::Xml && text.starts_with('<'))
    return readXmlCall(text, call.isClosed, tools);
  if (body == CallBody::List && !text.starts_with('{'))
    return readPythonCall(text, tools);
  return readJsonCall(text, tools, syntax == ToolSyntax::BareJson);
}

} // namespace

std::vector<ToolCall> parseToolCalls(ToolSyntax syntax, CallText text, const Json &tools) {
  const std::string_view open = callSyntax(syntax).tags.open;
  std::vector<ToolCall> calls;
  for (std::string_view &body = text.body; !(body = trimLeft(body)).empty();) {
    if (!open.empty() && consume(body, open)) // Doubled, or the call before it was not closed.
      continue;
    const bool isList = callSyntax(syntax).body == CallBody::List && consume(body, "[");
    do {
      std::optional<ToolCall> call = readCall(syntax, text, tools);
      // With no tag to announce it, only the name tells a call from other text.
      if (!call || (!text.isOpened && findFunction(tools, call->name).is_null()))
        return {};
      calls.push_back(std::move(*call));
    } while (isList && skipTo(body, ","));
    // A list that is not closed may have lost calls.
    if (isList && !skipTo(body, "]"))
      return {};
  }
  return calls;
}

} // namespace mlxcel::text
