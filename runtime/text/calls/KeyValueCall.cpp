#include "runtime/text/calls/KeyValueCall.h"

#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"
#include "runtime/text/calls/Literal.h"

namespace mlxcel::text {
namespace {

struct Argument {
  std::string key;
  Json value;
};

/// Leaves `text` alone unless it starts with a whole argument.
std::optional<Argument> takeArgument(std::string_view &text, const ValueSchema &schema) {
  std::string_view rest = text;
  const auto key = skipTo(rest, KeyTags.open) ? takeUntil(rest, KeyTags.close) : std::nullopt;
  const auto value =
      key && skipTo(rest, ValueTags.open) ? takeUntil(rest, ValueTags.close) : std::nullopt;
  if (!key || !value)
    return std::nullopt;
  text = rest;
  return Argument{std::string(*key), typeText(*value, schema.member(*key))};
}

class KeyValueStream final : public ArgumentStream {
public:
  explicit KeyValueStream(ValueSchema schema) : schema(std::move(schema)) {}

  bool read(std::string_view &text, std::string &json) override {
    while (const std::optional<Argument> argument = takeArgument(text, schema))
      json += (std::exchange(isFirst, false) ? '{' : ',') + compactJson(argument->key) + ':' +
              compactJson(argument->value);
    text = trimLeft(text);
    if (!text.starts_with(callSyntax(ToolSyntax::KeyValue).tags.close))
      return false;
    json += isFirst ? "{}" : "}";
    return true;
  }

private:
  ValueSchema schema;
  bool isFirst = true;
};

} // namespace

std::optional<ToolCall> readKeyValueCall(std::string_view &text, const Json &tools) {
  const std::string_view name = text.substr(0, text.find_first_of("<\n "));
  text.remove_prefix(name.size());
  const Json &function = findFunction(tools, name);
  const ValueSchema schema(jsonMember(function, "parameters"));
  Json arguments = Json::object();
  while (std::optional<Argument> argument = takeArgument(text, schema)) {
    // Its closing tag was left out, and the next argument's was taken for it.
    if (argument->value.is_string() &&
        contains(argument->value.get<std::string_view>(), KeyTags.close))
      return std::nullopt;
    arguments[argument->key] = std::move(argument->value);
  }
  // Any word could follow the tag in prose.
  if (!isPlainName(name) || (function.is_null() && arguments.empty()))
    return std::nullopt;
  return ToolCall{std::string(name), compactJson(arguments)};
}

std::unique_ptr<ArgumentStream> makeKeyValueStream(const ValueSchema &schema) {
  return std::make_unique<KeyValueStream>(schema);
}

} // namespace mlxcel::text
