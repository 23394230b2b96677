#include "runtime/text/calls/AtemCall.h"

#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"
#include "runtime/text/calls/Literal.h"

namespace mlxcel::text {
namespace {

constexpr std::string_view NameEnd = "\">";

/// There are no escapes, so a closing tag ends the value only if markup follows it.
std::optional<std::string_view> takeValue(std::string_view &text) {
  const std::string_view whole = text;
  while (takeUntil(text, AtemParameterTags.close))
    if (const std::string_view next = trimLeft(text);
        next.starts_with(AtemParameterTags.open) || next.starts_with(AtemInvokeTags.close))
      return whole.substr(0, whole.size() - text.size() - AtemParameterTags.close.size());
  return std::nullopt;
}

/// A tag that opens a declared argument shows that this value's closing tag was left out.
bool hasRunOn(std::string_view value, const ValueSchema &schema) {
  while (takeUntil(value, AtemParameterTags.open))
    if (const auto key = takeUntil(value, NameEnd); key && schema.declares(*key))
      return true;
  return false;
}

/// From after the tag that opens it.
std::optional<ToolCall> readInvocation(std::string_view &text, const Json &tools) {
  const std::string_view name = takeUntil(text, NameEnd).value_or("");
  if (findFunction(tools, name).is_null() && !isPlainName(name))
    return std::nullopt;
  const ValueSchema schema(parametersOf(tools, name));
  Json arguments = Json::object();
  while (skipTo(text, AtemParameterTags.open)) {
    const std::optional<std::string_view> key = takeUntil(text, NameEnd), value = takeValue(text);
    if (!key || !value || hasRunOn(*value, schema))
      return std::nullopt;
    arguments[std::string(*key)] = typeText(*value, schema.member(*key));
  }
  if (!skipTo(text, AtemInvokeTags.close))
    return std::nullopt;
  return ToolCall{std::string(name), compactJson(arguments)};
}

} // namespace

std::vector<ToolCall> readAtemCalls(std::string_view text, const Json &tools) {
  std::vector<ToolCall> calls;
  skipTo(text, AtemCallsTags.open);
  while (skipTo(text, AtemInvokeTags.open)) {
    std::optional<ToolCall> call = readInvocation(text, tools);
    if (!call)
      return {};
    calls.push_back(std::move(*call));
  }
  skipTo(text, AtemCallsTags.close);
  return trimSpace(text).empty() ? calls : std::vector<ToolCall>();
}

} // namespace mlxcel::text
