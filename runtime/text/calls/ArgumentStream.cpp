#include "runtime/text/calls/ArgumentStream.h"

#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"
#include "runtime/text/Utf8.h"
#include "runtime/text/calls/KeyValueCall.h"
#include "runtime/text/calls/Literal.h"

namespace mlxcel::text {
namespace {

/// Moves whole characters of `part`, which starts `text`, into a JSON string.
void moveEscaped(std::string_view part, std::string_view &text, std::string &json) {
  part = part.substr(0, completeUtf8Prefix(part));
  const std::string quoted = compactJson(part);
  json.append(quoted, 1, quoted.size() - 2);
  text.remove_prefix(part.size());
}

class JsonArguments final : public ArgumentStream {
public:
  bool read(std::string_view &text, std::string &json) override {
    while (!text.empty()) {
      const char letter = text[0];
      text.remove_prefix(1);
      json += letter;
      if (std::exchange(isEscaped, false))
        continue;
      if (letter == '"')
        inString = !inString;
      else if (inString)
        isEscaped = letter == '\\';
      else if (letter == '{')
        ++depth;
      else if (letter == '}' && --depth == 0)
        return true;
    }
    return false;
  }

private:
  int depth = 0;
  bool inString = false, isEscaped = false;
};

class GemmaArguments final : public ArgumentStream {
public:
  bool read(std::string_view &text, std::string &json) override {
    while (inString ? readString(text, json) : readToken(text, json))
      if (brackets.empty())
        return true;
    return false;
  }

private:
  bool readString(std::string_view &text, std::string &json) {
    const size_t end = findText(text, GemmaQuote);
    moveEscaped(text.substr(0, std::min(end, text.size() - partialMatch(text, GemmaQuote))), text,
                json);
    inString = !consume(text, GemmaQuote);
    json += inString ? "" : "\"";
    return !inString;
  }

  bool readToken(std::string_view &text, std::string &json) {
    text = trimLeft(text);
    if (text.empty() || (text.size() < GemmaQuote.size() && GemmaQuote.starts_with(text)))
      return false;
    if (expectsKey && text[0] != '}') {
      const std::optional<std::string_view> key = takeUntil(text, ":");
      json += key ? compactJson(trimRight(*key)) + ':' : "";
      expectsKey = !key;
      return key.has_value();
    }
    inString = consume(text, GemmaQuote);
    if (inString) {
      json += '"';
      return true;
    }
    const char letter = text[0];
    text.remove_prefix(1);
    json += letter;
    if (letter == '{' || letter == '[')
      brackets += letter;
    else if ((letter == '}' || letter == ']') && !brackets.empty())
      brackets.pop_back();
    expectsKey = (letter == '{' || letter == ',') && brackets.ends_with('{');
    return true;
  }

  std::string brackets; // The open ones.
  bool inString = false, expectsKey = false;
};

/// A string is given as it comes. Any other value waits for its end, which decides its type.
class XmlArguments final : public ArgumentStream {
public:
  explicit XmlArguments(ValueSchema schema) : schema(std::move(schema)) {}

  bool read(std::string_view &text, std::string &json) override {
    for (;;) {
      if (!value) {
        text = trimLeft(text);
        if (text.starts_with(FunctionTags.close)) {
          json += isFirst ? "{}" : "}";
          return true;
        }
        if (!readKey(text, json))
          return false;
      }
      if (!(isString ? readText(text, json) : readTyped(text, json)))
        return false;
      value.reset();
    }
  }

private:
  bool readKey(std::string_view &text, std::string &json) {
    std::string_view rest = text;
    const auto key = consume(rest, ParameterTags.open) ? takeUntil(rest, ">") : std::nullopt;
    if (!key || rest.empty())
      return false;
    value = schema.member(*key);
    isString = value->allows("string") &&
               std::ranges::none_of(OtherTypes, [&](auto type) { return value->allows(type); });
    json +=
        (std::exchange(isFirst, false) ? '{' : ',') + compactJson(*key) + (isString ? ":\"" : ":");
    consume(rest, "\n");
    text = rest;
    return true;
  }

  static bool readText(std::string_view &text, std::string &json) {
    const size_t end = findText(text, ParameterTags.close);
    std::string_view part =
        text.substr(0, std::min(end, text.size() - partialMatch(text, ParameterTags.close)));
    part.remove_suffix(part.ends_with('\n'));
    moveEscaped(part, text, json);
    if (end == std::string_view::npos)
      return false;
    takeUntil(text, ParameterTags.close);
    json += '"';
    return true;
  }

  bool readTyped(std::string_view &text, std::string &json) const {
    const bool isJson = value->namesTypes() && !value->allows("string");
    for (std::string_view rest = text; takeUntil(rest, ParameterTags.close);) {
      std::string_view written = text.substr(0, text.size() - rest.size());
      written.remove_suffix(ParameterTags.close.size());
      if (!written.ends_with('\n') && isJson) // The tag is inside one of its strings.
        continue;
      written.remove_suffix(written.ends_with('\n'));
      json += isJson && Json::accept(written) ? std::string(written)
                                              : compactJson(typeText(written, *value));
      text = rest;
      return true;
    }
    return false;
  }

  static constexpr std::string_view OtherTypes[] = {"null",   "boolean", "integer",
                                                    "number", "array",   "object"};

  ValueSchema schema;
  std::optional<ValueSchema> value; // Of the argument under way.
  bool isFirst = true, isString = false;
};

} // namespace

std::unique_ptr<ArgumentStream> ArgumentStream::make(ToolSyntax syntax, const ValueSchema &schema) {
  const CallBody body = callSyntax(syntax).body;
  if (body == CallBody::Xml)
    return std::make_unique<XmlArguments>(schema);
  if (body == CallBody::KeyValue)
    return makeKeyValueStream(schema);
  if (body == CallBody::Gemma)
    return std::make_unique<GemmaArguments>();
  return std::make_unique<JsonArguments>();
}

} // namespace mlxcel::text
