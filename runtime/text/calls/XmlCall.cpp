// This syntax has no escapes, so a tag inside a value looks like the tag that ends it. Its place
// tells them apart: models write a value on lines of its own, and each tag on another.
#include "runtime/text/calls/XmlCall.h"

#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"
#include "runtime/text/calls/Literal.h"

namespace mlxcel::text {
namespace {

constexpr std::string_view ValueEnd = ParameterTags.close;

std::string_view firstLine(std::string_view text) { return text.substr(0, text.find('\n')); }

/// Takes the name of an opening tag, and its `>`. One that `isKnown` may do without that.
template <typename IsKnown>
std::optional<std::string_view> takeName(std::string_view &text, IsKnown isKnown) {
  const std::string_view name = text.substr(0, text.find_first_of(">\n"));
  text.remove_prefix(name.size());
  const bool hasBracket = consume(text, ">");
  if (text.starts_with(">\n"))
    text.remove_prefix(1);
  if (isKnown(name) || (hasBracket && isPlainName(name)))
    return name;
  return std::nullopt;
}

class Reader {
public:
  Reader(std::string_view &text, bool isClosed) : text(text), isClosed(isClosed) {}

  std::optional<ToolCall> call(const Json &tools) {
    const auto isOffered = [&](std::string_view name) {
      return !findFunction(tools, name).is_null();
    };
    std::optional<std::string_view> name;
    while (skipTo(text, FunctionTags.open)) {
      const std::optional<std::string_view> written = takeName(text, isOffered);
      if (!written || (name && name != written))
        return std::nullopt;
      name = written;
    }
    if (!name)
      return std::nullopt;
    schema = ValueSchema(parametersOf(tools, *name));
    while (skipTo(text, ParameterTags.open))
      if (!readArgument())
        return std::nullopt;
    bool hasEnded = isClosed && text.empty();
    while (skipTo(text, FunctionTags.close))
      hasEnded = true;
    // One tag too few and then one too many is how a value with markup in it would look.
    if (!hasEnded || (missedEnd && doubledEnd))
      return std::nullopt;
    return ToolCall{std::string(*name), compactJson(arguments)};
  }

private:
  std::optional<std::string_view> takeKey(std::string_view &from) const {
    return takeName(from, [&](std::string_view name) { return schema.declares(name); });
  }

  bool readArgument() {
    const std::optional<std::string_view> written = takeKey(text);
    if (!written)
      return false;
    key = *written;
    if (std::string_view again = text; skipTo(again, ParameterTags.open) && takeKey(again) == key)
      text = again;
    std::optional<std::string_view> value = takeValue();
    if (!value)
      return false;
    while (skipTo(text, ValueEnd))
      doubledEnd = true;
    consume(*value, "\n");
    value->remove_suffix(value->ends_with('\n'));
    arguments[key] = typeText(*value, schema.member(key));
    return true;
  }

  static bool startsMarkup(std::string_view rest) {
    rest = trimLeft(rest);
    return rest.empty() || rest.starts_with(ParameterTags.open) ||
           rest.starts_with(FunctionTags.close);
  }

  /// A line such as `</paramter>`, or `</path>` for the argument `path`.
  bool isMisspeltEnd(std::string_view line, std::string_view value) const {
    constexpr size_t MostSlips = 2;
    return line == "</param>" || (line == "</" + key + ">" && !contains(value, "<" + key)) ||
           (line.size() <= ValueEnd.size() + MostSlips &&
            editDistance(line, ValueEnd) <= MostSlips);
  }

  bool startsNextArgument(std::string_view rest) const {
    const auto next = consume(rest, ParameterTags.open) ? takeKey(rest) : std::nullopt;
    return next && schema.declares(*next) && next != key && !arguments.contains(*next);
  }

  /// Takes the value, and whatever ends it.
  std::optional<std::string_view> takeValue() {
    const bool isInline = !text.starts_with('\n');
    int unmatched = 0;        // Opening tags in the value, which a closing one may belong to.
    bool holdsMarkup = false; // On lines of its own. Then only the right tag ends the value.
    for (size_t at = 0; at < text.size(); ++at) {
      const std::string_view value = text.substr(0, at), rest = text.substr(at);
      const bool startsLine = value.ends_with('\n'), mayBeTag = startsLine || isInline;
      const auto endAfter = [&](size_t tagSize) {
        text = rest.substr(tagSize);
        return value;
      };
      if (const std::string_view line = startsLine ? firstLine(rest) : "";
          !line.empty() && isMisspeltEnd(line, value) && startsMarkup(rest.substr(line.size())))
        return holdsMarkup && unmatched ? std::nullopt : std::optional(endAfter(line.size()));

      if (rest.starts_with(ValueEnd)) {
        const std::string_view after = rest.substr(ValueEnd.size());
        const bool endsLine = trimSpace(firstLine(after)).empty();
        const bool isDoubled = trimLeft(after).starts_with(ValueEnd);
        if (startsMarkup(after))
          return holdsMarkup && unmatched ? std::nullopt : std::optional(endAfter(ValueEnd.size()));
        if (unmatched)
          --unmatched;
        else if (isInline || after.starts_with(ValueEnd) ||
                 (endsLine && (startsLine || !isDoubled)))
          return endAfter(ValueEnd.size());
      } else if (mayBeTag && (startsNextArgument(rest) || rest.starts_with(FunctionTags.close))) {
        missedEnd = true;
        const bool endsInTag = isInline && contains(value, "</param");
        return holdsMarkup || endsInTag ? std::nullopt : std::optional(endAfter(0));
      } else if (startsLine && rest.starts_with(FunctionTags.open)) { // A call, as an example.
        const size_t size = findText(rest, FunctionTags.close);
        if (size == std::string_view::npos)
          return std::nullopt;
        at += size;
        holdsMarkup = true;
      } else if (rest.starts_with("<parameter")) {
        ++unmatched;
        holdsMarkup |= mayBeTag && rest.starts_with(ParameterTags.open);
      }
    }
    return std::nullopt;
  }

  std::string_view &text;
  bool isClosed, missedEnd = false, doubledEnd = false;
  ValueSchema schema;
  std::string key;
  Json arguments = Json::object();
};

} // namespace

std::optional<ToolCall> readXmlCall(std::string_view &text, bool isClosed, const Json &tools) {
  return Reader(text, isClosed).call(tools);
}

} // namespace mlxcel::text
