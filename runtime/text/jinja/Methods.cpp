// The methods of Python's strings, dicts and lists that do not modify them.
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"
#include "runtime/text/Strings.h"
#include "runtime/text/Utf8.h"
#include "runtime/text/jinja/Builtins.h"
#include "runtime/text/jinja/Limits.h"
#include "runtime/text/jinja/Operators.h"
#include "runtime/text/jinja/Printing.h"

#include <utf8proc.h>

#include <algorithm>
#include <optional>

namespace mlxcel::text::jinja {
namespace {

constexpr size_t NotFound = std::string::npos;

bool isPythonSpace(char32_t code) { return isWhiteSpace(code) || (code >= 0x1C && code <= 0x1F); }

/// Where the run of characters from `at` ends that are, or are not, white space.
size_t skipWhile(std::string_view text, size_t at, bool space) {
  while (at < text.size() && isPythonSpace(readUtf8(text.substr(at)).code) == space)
    at += readUtf8(text.substr(at)).size;
  return at;
}

Value strip(const Value &self, const Value &characters, bool left, bool right) {
  std::string_view text = self.str();
  auto strips = [&](size_t at) {
    Utf8Character next = readUtf8(text.substr(at));
    if (!characters.isString())
      return isPythonSpace(next.code);
    Budget::spendBytes(characters.str().size());
    return contains(characters.str(), text.substr(at, next.size));
  };
  size_t begin = 0, end = text.size();
  while (left && begin < end && strips(begin))
    begin += readUtf8(text.substr(begin)).size;
  while (right && begin < end && strips(previousUtf8(text, end)))
    end = previousUtf8(text, end);
  return end - begin == text.size() ? self : Value::string(self.asText().slice(begin, end));
}

/// Negative, as in Python, for no limit.
int64_t limitOf(const Value &value) { return value.isIntegral() ? value.asInteger() : -1; }

List split(const MarkedText &text, const Value &separator, int64_t limit) {
  List parts;
  auto add = [&](size_t begin, size_t end) {
    parts.push_back(Value::string(text.slice(begin, end)));
  };
  size_t done = 0;
  if (!separator.isString()) {
    while ((done = skipWhile(text.str(), done, true)) < text.size()) {
      size_t end = std::ssize(parts) == limit ? text.size() : skipWhile(text.str(), done, false);
      add(done, end);
      done = end;
    }
    return parts;
  }
  if (separator.str().empty())
    fail("the separator is empty");
  for (size_t at; std::ssize(parts) != limit &&
                  (at = findText(text.str(), separator.str(), done)) != NotFound;) {
    add(done, at);
    done = at + separator.str().size();
  }
  add(done, text.size());
  return parts;
}

Value reversed(const Value &value) {
  return value.isString() ? getSlice(value, {}, {}, Value::integer(-1)) : value;
}

List splitFromRight(const Value &self, const Value &separator, int64_t limit) {
  List parts = split(reversed(self).asText(), reversed(separator), limit);
  std::ranges::reverse(parts);
  std::ranges::transform(parts, parts.begin(), reversed);
  return parts;
}

List splitLines(const Value &self) {
  List lines = split(self.asText(), Value::string("\n"), -1);
  if (lines.back().str().empty())
    lines.pop_back();
  for (Value &line : lines)
    line = callMethod("removesuffix", line, {{Value::string("\r")}});
  return lines;
}

Value join(const Value &separator, const List &items) {
  MarkedText text;
  for (const Value &item : items) {
    if (&item != items.data())
      print(text, separator);
    print(text, item);
  }
  return Value::string(std::move(text));
}

Value changeCase(const MarkedText &text, std::string_view rule) {
  bool atStart = true;
  return Value::string(mapCharacters(text, [&](char32_t code, std::string &to) {
    bool upper = rule == "upper" || (rule != "lower" && atStart);
    appendUtf8(to, upper ? utf8proc_toupper(code) : utf8proc_tolower(code));
    atStart = rule == "title" && utf8proc_toupper(code) == utf8proc_tolower(code);
  }));
}

/// Python's `str.format`, for {}, {0} and {name}.
Value format(const MarkedText &pattern, const Arguments &arguments) {
  const std::string &source = pattern.str();
  MarkedText out;
  size_t done = 0, next = 0;
  for (size_t at; (at = source.find_first_of("{}", done)) != NotFound;) {
    bool isDoubled = source[at + 1] == source[at];
    size_t end = isDoubled ? at + 1 : source.find('}', at + 1);
    out.append(pattern, done, at + isDoubled);
    if (end == NotFound)
      fail("a brace in a format is not closed");
    done = end + 1;
    if (isDoubled)
      continue;
    std::string_view field = std::string_view(source).substr(at + 1, end - at - 1);
    bool isDigit = field.size() == 1 && field[0] >= '0' && field[0] <= '9';
    Value value = arguments.get(field.empty() ? next++
                                : isDigit     ? field[0] - '0'
                                              : NotFound,
                                field);
    if (!value.isDefined())
      fail("cannot format the field '{{{}}}'", field);
    print(out, value);
  }
  out.append(pattern, done);
  return Value::string(std::move(out));
}

std::optional<Value> searchString(std::string_view name, const Value &self, const Value &wanted) {
  std::string_view text = self.str();
  if (name == "startswith" || name == "endswith") {
    List choices = wanted.isList() ? wanted.asList() : List{wanted};
    return Value::boolean(std::ranges::any_of(choices, [&](const Value &choice) {
      Budget::spendBytes(choice.str().size());
      return name[0] == 's' ? text.starts_with(choice.str()) : text.ends_with(choice.str());
    }));
  }
  if (name == "removeprefix")
    return text.starts_with(wanted.str()) ? Value::string(self.asText().slice(wanted.str().size()))
                                          : self;
  if (name == "removesuffix")
    return text.ends_with(wanted.str())
               ? Value::string(self.asText().slice(0, text.size() - wanted.str().size()))
               : self;
  if (name == "count")
    return Value::integer(std::ssize(split(self.asText(), wanted, -1)) - 1);
  if (name == "find" || name == "rfind") {
    List parts = name == "find" ? split(self.asText(), wanted, 1) : splitFromRight(self, wanted, 1);
    return Value::integer(parts.size() == 2 ? lengthOf(parts[0]) : -1);
  }
  return std::nullopt;
}

std::optional<Value> stringMethod(std::string_view name, const Value &self,
                                  const Arguments &arguments) {
  const MarkedText &text = self.asText();
  Budget::spendBytes(text.size());
  if (name == "strip" || name == "lstrip" || name == "rstrip")
    return strip(self, arguments.get(0, "chars"), name != "rstrip", name != "lstrip");
  if (name == "split" || name == "rsplit") {
    Value separator = arguments.get(0, "sep");
    int64_t limit = limitOf(arguments.get(1, "maxsplit"));
    return Value::list(name == "split" ? split(text, separator, limit)
                                       : splitFromRight(self, separator, limit));
  }
  if (name == "splitlines")
    return Value::list(splitLines(self));
  if (name == "replace")
    return join(arguments.get(1, "new"),
                split(text, toString(arguments.get(0, "old")), limitOf(arguments.get(2, "count"))));
  if (name == "join")
    return join(self, toList(arguments.get(0)).asList());
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "title")
    return changeCase(text, name);
  if (name == "format")
    return format(text, arguments);
  if (name == "isdigit")
    return Value::boolean(!text.empty() && text.str().find_first_not_of("0123456789") == NotFound);
  if (name == "isspace")
    return Value::boolean(!text.empty() && skipWhile(text.str(), 0, true) == text.size());
  return searchString(name, self, arguments.get(0));
}

std::optional<Value> dictMethod(std::string_view name, const Value &self,
                                const Arguments &arguments) {
  if (name == "get") {
    Value found = lookUp(self.asDict(), arguments.get(0));
    if (found.isDefined())
      return found;
    return arguments.positional.size() > 1 ? arguments.get(1) : Value::none();
  }
  if (name == "items")
    return itemsOf(self);
  if (name == "keys")
    return toList(self);
  if (name == "values") {
    List values;
    for (const auto &member : self.asDict())
      values.push_back(member.second);
    return Value::list(std::move(values));
  }
  return name == "copy" ? std::optional(self) : std::nullopt;
}

std::optional<Value> listMethod(std::string_view name, const List &items, const Value &wanted) {
  if (name == "count")
    return Value::integer(std::ranges::count(items, wanted));
  if (name != "index")
    return std::nullopt;
  auto found = std::ranges::find(items, wanted);
  if (found == items.end())
    fail("the item is not in the list");
  return Value::integer(found - items.begin());
}

} // namespace

Value callMethod(std::string_view name, const Value &object, const Arguments &arguments) {
  std::optional<Value> result;
  if (object.isString())
    result = stringMethod(name, object, arguments);
  else if (object.isDict())
    result = dictMethod(name, object, arguments);
  else if (object.isList())
    result = listMethod(name, object.asList(), arguments.get(0));
  else if (object.kind() == Value::Kind::Loop && name == "cycle" && !arguments.positional.empty())
    result = arguments.get(object.asInteger() % arguments.positional.size());
  if (!result)
    fail("{} has no method '{}'", object.typeName(), name);
  return *result;
}

} // namespace mlxcel::text::jinja
