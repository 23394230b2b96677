#include "runtime/text/calls/Literal.h"

#include "runtime/text/ReplyFormat.h"
#include "runtime/text/Strings.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>

namespace mlxcel::text {
namespace {

constexpr Json::value_t Malformed = Json::value_t::discarded;

/// A number, a truth value or null. Templates show Python's spellings to the model.
Json readWord(std::string_view word) {
  word = word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
  const bool isScalar = word.find_first_of("\"[{") == std::string_view::npos;
  return isScalar ? Json::parse(word, nullptr, false) : Json(Malformed);
}

/// Raw line ends are allowed, and an unknown escape keeps its backslash, as in Python.
Json readQuoted(std::string_view &text) {
  const char quote = text[0];
  std::string json = "\"";
  for (size_t at = 1; at < text.size(); ++at) {
    const char letter = text[at], next = at + 1 < text.size() ? text[at + 1] : '\0';
    if (letter == quote) {
      text.remove_prefix(at + 1);
      return Json::parse(json + '"', nullptr, false);
    }
    if (letter == '\\' && std::string_view("\"\\/bfnrtu").find(next) != std::string_view::npos)
      json += text.substr(at++, 2);
    else if (letter == '\\' && next == '\'')
      json += text[++at];
    else if (letter == '\\' || letter == '"' || static_cast<unsigned char>(letter) < ' ')
      json += fmt::format("\\u{:04x}", int(letter));
    else
      json += letter;
  }
  return Malformed;
}

class Reader {
public:
  Reader(std::string_view &text, Literals dialect)
      : text(text), isGemma(dialect == Literals::Gemma) {}

  Json value(const ValueSchema &schema, size_t depth) {
    if (depth == MaxJsonDepth)
      return Malformed;
    if (startsString()) {
      Json quoted = string(); // Small models quote their numbers and lists.
      return quoted.is_string() && schema.namesTypes() && !schema.allows("string")
                 ? typeText(quoted.get<std::string_view>(), schema)
                 : quoted;
    }
    if (consume(text, "{"))
      return object(schema, depth, "}");
    if (consume(text, "["))
      return array(schema, depth, "]");
    if (consume(text, "("))
      return isGemma && depth == 0 ? object(schema, depth, ")") : array(schema, depth, ")");
    return word(schema);
  }

private:
  bool startsString() {
    text = trimLeft(text);
    return text.starts_with(GemmaQuote) || text.starts_with('"') || text.starts_with('\'');
  }

  Json string() {
    if (!consume(text, GemmaQuote))
      return readQuoted(text);
    const std::optional<std::string_view> content = takeUntil(text, GemmaQuote);
    return content ? Json(*content) : Json(Malformed);
  }

  std::string_view takeBefore(std::string_view delimiters) {
    const std::string_view taken = text.substr(0, text.find_first_of(delimiters));
    text.remove_prefix(taken.size());
    return trimRight(taken);
  }

  Json word(const ValueSchema &schema) {
    const std::string_view written = takeBefore(",]})");
    if (readWord(written).is_discarded()) {
      // Any of these signs would be a part of the syntax that has lost its other half.
      const bool isText = isGemma && !written.empty() &&
                          written.find_first_of("<>\"{[(") == std::string_view::npos &&
                          (!contains(written, ":") || contains(written, "://"));
      if (!isText)
        return Malformed;
      sawBareText = true;
    }
    return written == "null" ? Json() : typeText(written, schema);
  }

  /// Whether another item follows. The last may have a comma too.
  bool continues(std::string_view close, bool isFirst) {
    const bool hasComma = !isFirst && skipTo(text, ",");
    if (skipTo(text, close))
      return false;
    isBroken |= !isFirst && !hasComma;
    return !isBroken;
  }

  Json array(const ValueSchema &schema, size_t depth, std::string_view close) {
    Json items = Json::array();
    while (continues(close, items.empty())) {
      items.push_back(value(schema.item(items.size()), depth + 1));
      isBroken |= items.back().is_discarded();
    }
    return isBroken ? Json(Malformed) : items;
  }

  Json key() {
    if (startsString())
      return string();
    const std::string_view name = takeBefore(":=");
    return isGemma && isPlainName(name) ? Json(name) : Json(Malformed);
  }

  Json object(const ValueSchema &schema, size_t depth, std::string_view close) {
    Json members = Json::object();
    while (continues(close, members.empty())) {
      const Json written = key();
      if (!written.is_string() || !(skipTo(text, ":") || (isGemma && consume(text, "="))))
        return Malformed;
      const std::string name = written;
      // After text without quotes, as in `note:tea, time: 4`, a key may be more of that text.
      if (std::exchange(sawBareText, false) && !schema.declares(name))
        return Malformed;
      isBroken |= (members[name] = value(schema.member(name), depth + 1)).is_discarded();
    }
    sawBareText = false;
    return isBroken ? Json(Malformed) : members;
  }

  std::string_view &text;
  bool isGemma, isBroken = false, sawBareText = false;
};

} // namespace

Json readLiteral(std::string_view &text, const ValueSchema &schema, Literals dialect) {
  return Reader(text, dialect).value(schema, 0);
}

Json typeText(std::string_view text, const ValueSchema &schema) {
  if (schema.lists(text))
    return text;
  std::string_view rest = trimSpace(text);
  const bool isContainer = rest.starts_with('{') || rest.starts_with('[');
  const bool isQuoted = rest.starts_with('"') && schema.namesTypes() && !schema.allows("string");
  Json value =
      isContainer || isQuoted ? readLiteral(rest, schema) : readWord(std::exchange(rest, {}));
  if (value.is_discarded() || value.is_string() || !rest.empty())
    return text;
  if (value.is_number_float() && schema.allows("integer"))
    if (const double number = value; number == std::floor(number) && std::abs(number) < 0x1p53)
      return static_cast<int64_t>(number);
  return schema.allowsTypeOf(value) || !schema.allows("string") ? value : Json(text);
}

bool isPlainName(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) || letter >= 0x80 ||
           std::string_view("_-.$@/").find(char(letter)) != std::string_view::npos;
  });
}

} // namespace mlxcel::text
