#include "runtime/text/ToolCall.h"

#include "runtime/support/Error.h"
#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"

#include <cmath>
#include <optional>

namespace mlxcel::text {
namespace {

constexpr size_t NotFound = std::string_view::npos;

Json tryParseJson(std::string_view text) {
  try {
    return parseJson(text, "a tool call");
  } catch (const Error &) {
    return Json::value_t::discarded;
  }
}

const Json &findParameters(const Json &tools, std::string_view name) {
  for (const Json &tool : tools)
    if (const Json &function = jsonMember(tool, "function"); textMember(function, "name") == name)
      return jsonMember(function, "parameters");
  static const Json unknown;
  return unknown;
}

/// Gathers the types that a schema allows, through unions and references.
void collectTypes(const Json &schema, const Json &root, std::vector<std::string> &types,
                  int &visitsLeft) {
  if (!schema.is_object() || --visitsLeft < 0)
    return;
  for (const Json &type : jsonMember(schema, "type"))
    if (type.is_string())
      types.push_back(type.get<std::string>());
  for (const Json &choice : jsonMember(schema, "enum"))
    types.emplace_back(choice.type_name());
  for (const char *key : {"anyOf", "oneOf", "allOf"})
    for (const Json &option : jsonMember(schema, key))
      collectTypes(option, root, types, visitsLeft);
  std::string_view reference = textMember(schema, "$ref");
  for (const char *key : {"$defs", "definitions"})
    if (consume(reference, std::string("#/") + key + "/"))
      collectTypes(jsonMember(jsonMember(root, key), reference), root, types, visitsLeft);
}

/// The value of an argument that was written as bare text. What fits no type stays text.
Json typeArgument(std::string_view text, const Json &parameters, std::string_view name) {
  std::vector<std::string> types;
  int visitsLeft = 256;
  collectTypes(jsonMember(jsonMember(parameters, "properties"), name), parameters, types,
               visitsLeft);
  auto allows = [&](std::string_view type) { return std::ranges::count(types, type) > 0; };

  std::string_view bare = trimSpace(text); // Templates show Python's spellings to the model.
  bare = bare == "True" ? "true" : bare == "False" ? "false" : bare == "None" ? "null" : bare;
  Json value = tryParseJson(bare);
  if (value.is_number_float() && allows("integer")) {
    double number = value.get<double>();
    if (number == std::floor(number) && std::abs(number) < 0x1p53)
      return static_cast<int64_t>(number);
  }
  if (value.is_discarded() || value.is_string())
    return text;
  bool fits = allows(value.type_name()) || (value.is_number_integer() && allows("integer"));
  return fits || types.empty() || (value.is_null() && !allows("string")) ? value : Json(text);
}

ToolCall makeCall(std::string_view name, const Json &arguments) {
  return {std::string(name), arguments.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

/// Takes the text up to `end`, and drops `end`.
std::optional<std::string_view> takeUntil(std::string_view &text, std::string_view end) {
  size_t at = findText(text, end);
  if (at == NotFound)
    return std::nullopt;
  std::string_view taken = text.substr(0, at);
  text.remove_prefix(at + end.size());
  return taken;
}

bool skipTo(std::string_view &text, std::string_view expected) {
  text = trimLeft(text);
  return consume(text, expected);
}

/// Where the object or list at the start of `text` ends.
size_t endOfJson(std::string_view text) {
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"')
      inString = !inString;
    else if (inString)
      i += text[i] == '\\';
    else if (text[i] == '{' || text[i] == '[')
      ++depth;
    else if ((text[i] == '}' || text[i] == ']') && --depth == 0)
      return i + 1;
  }
  return text.size();
}

std::optional<ToolCall> readJsonCall(std::string_view &text, const Json &tools, bool isBare) {
  size_t end = endOfJson(text);
  Json call = tryParseJson(text.substr(0, end));
  text.remove_prefix(end);
  skipTo(text, ";");
  std::string_view name = textMember(call, "name");
  Json arguments = jsonMember(call, call.contains("arguments") ? "arguments" : "parameters");
  const Json &parameters = findParameters(tools, name);
  // With no tags, an answer that happens to be JSON must not pass for a call.
  if (name.empty() || (isBare && arguments.is_null()))
    return std::nullopt;
  if (arguments.is_string())
    arguments = tryParseJson(arguments.get_ref<const std::string &>());
  if (arguments.is_null())
    arguments = Json::object();
  if (!arguments.is_object())
    return std::nullopt;
  // Small models quote their numbers.
  for (auto &[key, value] : arguments.get_ref<Json::object_t &>()) {
    std::string_view type =
        textMember(jsonMember(jsonMember(parameters, "properties"), key), "type");
    if (value.is_string() && !type.empty() && type != "string")
      value = typeArgument(value.get_ref<const std::string &>(), parameters, key);
  }
  return makeCall(name, arguments);
}

/// A value may hold the closing tag itself: the real one is followed by more markup.
std::optional<std::string_view> takeXmlValue(std::string_view &text) {
  const char *begin = text.data();
  while (auto part = takeUntil(text, "</parameter>")) {
    std::string_view next = trimLeft(text), value(begin, part->data() + part->size());
    if (!next.starts_with("<parameter=") && !next.starts_with("</function>"))
      continue;
    consume(value, "\n");
    value.remove_suffix(value.ends_with('\n'));
    return value;
  }
  return std::nullopt;
}

std::optional<ToolCall> readXmlCall(std::string_view &text, const Json &tools) {
  auto name = skipTo(text, "<function=") ? takeUntil(text, ">") : std::nullopt;
  if (!name || name->empty())
    return std::nullopt;
  const Json &parameters = findParameters(tools, *name);
  Json arguments = Json::object();
  while (!skipTo(text, "</function>")) {
    auto key = skipTo(text, "<parameter=") ? takeUntil(text, ">") : std::nullopt;
    auto value = key ? takeXmlValue(text) : std::nullopt;
    if (!value)
      return std::nullopt;
    arguments[std::string(*key)] = typeArgument(*value, parameters, *key);
  }
  return makeCall(*name, arguments);
}

/// Like JSON, with bare keys and `GemmaQuote` around strings. `parameters` types the top level.
std::optional<Json> readGemmaValue(std::string_view &text, size_t depth, const Json &parameters,
                                   std::string_view name) {
  if (skipTo(text, GemmaQuote)) {
    auto value = takeUntil(text, GemmaQuote);
    return value ? std::optional<Json>(std::in_place, *value) : std::nullopt;
  }
  bool isObject = consume(text, "{");
  if (!isObject && !consume(text, "[")) {
    std::string_view word = text.substr(0, text.find_first_of(",]}"));
    text.remove_prefix(word.size());
    if (word.empty())
      return std::nullopt;
    return std::optional<Json>(std::in_place, typeArgument(trimSpace(word), parameters, name));
  }
  if (depth == MaxJsonDepth)
    return std::nullopt;
  Json result = isObject ? Json::object() : Json::array();
  while (!skipTo(text, isObject ? "}" : "]")) {
    std::optional<std::string_view> key = "";
    if (isObject) {
      bool isQuoted = consume(text, GemmaQuote);
      key = takeUntil(text, isQuoted ? GemmaQuote : ":");
      if (!key || (isQuoted && !skipTo(text, ":")))
        return std::nullopt;
    }
    auto value = readGemmaValue(text, depth + 1, parameters, depth == 0 ? *key : "");
    if (!value)
      return std::nullopt;
    if (isObject)
      result[std::string(*key)] = std::move(*value);
    else
      result.push_back(std::move(*value));
    skipTo(text, ",");
  }
  return std::optional<Json>(std::in_place, std::move(result));
}

std::optional<ToolCall> readGemmaCall(std::string_view &text, const Json &tools) {
  size_t brace = skipTo(text, "call:") ? text.find('{') : NotFound;
  if (brace == NotFound || brace == 0)
    return std::nullopt;
  std::string_view name = trimSpace(text.substr(0, brace));
  text.remove_prefix(brace);
  std::optional<Json> arguments = readGemmaValue(text, 0, findParameters(tools, name), "");
  return arguments ? std::optional(makeCall(name, *arguments)) : std::nullopt;
}

} // namespace

std::vector<ToolCall> parseToolCalls(ToolSyntax syntax, std::string_view text, const Json &tools) {
  std::vector<ToolCall> calls;
  while (!(text = trimLeft(text)).empty()) {
    std::optional<ToolCall> call;
    if (syntax == ToolSyntax::Gemma)
      call = readGemmaCall(text, tools);
    else if (syntax == ToolSyntax::Xml && text.starts_with('<'))
      call = readXmlCall(text, tools);
    else
      call = readJsonCall(text, tools, syntax == ToolSyntax::BareJson);
    if (!call)
      return {};
    calls.push_back(std::move(*call));
  }
  return calls;
}

} // namespace mlxcel::text
