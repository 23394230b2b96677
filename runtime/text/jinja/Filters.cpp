#include "runtime/support/Error.h"
#include "runtime/support/Text.h"
#include "runtime/text/Strings.h"
#include "runtime/text/Utf8.h"
#include "runtime/text/jinja/Builtins.h"
#include "runtime/text/jinja/Limits.h"
#include "runtime/text/jinja/Operators.h"
#include "runtime/text/jinja/Printing.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <list>
#include <optional>

namespace mlxcel::text::jinja {
namespace {

Value orElse(const Value &value, const Value &otherwise) {
  return value.isDefined() ? value : otherwise;
}

/// Follows a path such as "function.name". No path gives the item itself.
Value attributeOf(Value item, const Value &path) {
  if (!path.isString())
    return path.isIntegral() ? getItem(item, path) : item;
  Value keys = callMethod("split", path, {{Value::string(".")}});
  for (const Value &key : keys.asList()) {
    bool isIndex = callMethod("isdigit", key, {}).isTrue();
    item = getItem(item, isIndex ? applyFilter("int", key, {}) : key);
  }
  return item;
}

Value comparisonKey(const Value &item, const Value &path, const Value &caseSensitive) {
  Value key = attributeOf(item, path);
  return key.isString() && !caseSensitive.isTrue() ? callMethod("lower", key, {}) : key;
}

List sorted(const List &items, const Value &path, const Value &caseSensitive, bool reverse) {
  std::list<std::pair<Value, const Value *>> keyed;
  for (const Value &item : items)
    keyed.emplace_back(comparisonKey(item, path, caseSensitive), &item);
  keyed.sort([&](const auto &a, const auto &b) {
    return reverse ? isLess(b.first, a.first) : isLess(a.first, b.first);
  });
  List result;
  for (const auto &entry : keyed)
    result.push_back(*entry.second);
  return result;
}

Arguments without(size_t count, Arguments arguments) {
  List &rest = arguments.positional;
  rest.erase(rest.begin(), rest.begin() + std::min(count, rest.size()));
  return arguments;
}

List select(const List &items, const Arguments &arguments, bool byAttribute, bool wanted) {
  Value test = arguments.get(byAttribute), path = byAttribute ? arguments.get(0) : Value();
  Arguments rest = without(byAttribute + 1, arguments);
  List kept;
  for (const Value &item : items) {
    Value subject = attributeOf(item, path);
    if ((test.isDefined() ? applyTest(test.str(), subject, rest) : subject.isTrue()) == wanted)
      kept.push_back(item);
  }
  return kept;
}

List map(const List &items, const Arguments &arguments) {
  thread_local int depth = 0; // `map('map', 'map', ...)` recurses.
  Nesting nesting(depth);
  Value path = lookUp(arguments.named, "attribute"), fallback = lookUp(arguments.named, "default");
  Arguments rest = without(1, arguments);
  List results;
  for (const Value &item : items)
    results.push_back(path.isDefined() ? orElse(attributeOf(item, path), fallback)
                                       : applyFilter(arguments.get(0).str(), item, rest));
  return results;
}

List unique(const List &items, const Arguments &arguments) {
  List kept, keys;
  for (const Value &item : items) {
    Value key =
        comparisonKey(item, arguments.get(1, "attribute"), arguments.get(0, "case_sensitive"));
    if (std::ranges::find(keys, key) != keys.end())
      continue;
    keys.push_back(key);
    kept.push_back(item);
  }
  return kept;
}

std::optional<Value> sequenceFilter(std::string_view name, const Value &input,
                                    const Arguments &arguments) {
  Value sequence;
  auto items = [&]() -> const List & {
    sequence = toList(input);
    Budget::spend(sequence.asList().size());
    return sequence.asList();
  };
  if (name == "length" || name == "count")
    return Value::integer(lengthOf(input));
  if (name == "list")
    return Value::list(items());
  if (name == "items")
    return itemsOf(input);
  if (name == "first" || name == "last")
    return getItem(toList(input), Value::integer(name == "first" ? 0 : -1));
  if (name == "reverse")
    return getSlice(input.isString() ? input : toList(input), {}, {}, Value::integer(-1));
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr")
    return Value::list(input.isTrue()
                           ? select(items(), arguments, name.ends_with("attr"), name[0] == 's')
                           : List());
  if (name == "map")
    return Value::list(input.isTrue() ? map(items(), arguments) : List());
  if (name == "unique")
    return Value::list(unique(items(), arguments));
  if (name == "sort")
    return Value::list(sorted(items(), arguments.get(2, "attribute"),
                              arguments.get(1, "case_sensitive"),
                              arguments.get(0, "reverse").isTrue()));
  if (name == "dictsort")
    return Value::list(sorted(
        itemsOf(input).asList(), Value::integer(arguments.get(1, "by") == Value::string("value")),
        arguments.get(0, "case_sensitive"), arguments.get(2, "reverse").isTrue()));
  if (name == "min" || name == "max") {
    List ordered = sorted(items(), arguments.get(1, "attribute"),
                          arguments.get(0, "case_sensitive"), name == "max");
    return ordered.empty() ? Value() : ordered[0];
  }
  if (name == "sum") {
    Value total = orElse(arguments.get(1, "start"), Value::integer(0));
    for (const Value &item : items())
      total = applyOperator("+", total, attributeOf(item, arguments.get(0, "attribute")));
    return total;
  }
  if (name == "join") {
    List parts;
    for (const Value &item : items())
      parts.push_back(attributeOf(item, arguments.get(1, "attribute")));
    return callMethod("join", toString(arguments.get(0, "d")), {{Value::list(std::move(parts))}});
  }
  return std::nullopt;
}

/// A width, or the indent itself.
Value indentation(const Value &width) {
  return width.isString() ? width : applyOperator("*", Value::string(" "), width);
}

Value indent(const Value &input, const Arguments &arguments) {
  Value margin = indentation(orElse(arguments.get(0, "width"), Value::integer(4)));
  Value lines = callMethod("split", toString(input), {{Value::string("\n")}});
  bool indentsFirst = arguments.get(1, "first").isTrue();
  bool indentsBlank = arguments.get(2, "blank").isTrue();
  MarkedText out;
  for (const Value &line : lines.asList()) {
    bool isFirst = &line == lines.asList().data();
    out.append(isFirst ? "" : "\n");
    if (isFirst ? indentsFirst : indentsBlank || line.isTrue())
      print(out, margin);
    print(out, line);
  }
  return Value::string(std::move(out));
}

/// With the parameters that transformers gives it, which are not Jinja's.
Value dumpJson(const Value &input, const Arguments &arguments) {
  JsonStyle style{.sortKeys = arguments.get(3, "sort_keys").isTrue(),
                  .ensureAscii = arguments.get(0, "ensure_ascii").isTrue()};
  if (Value width = arguments.get(1, "indent"); width.isDefined() && !width.isNone()) {
    style.indent = indentation(width).asText();
    style.itemSeparator = MarkedText(",");
  }
  if (Value separators = arguments.get(2, "separators"); separators.isTrue()) {
    style.itemSeparator = getItem(separators, Value::integer(0)).asText();
    style.keySeparator = getItem(separators, Value::integer(1)).asText();
  }
  return Value::string(toJson(input, style));
}

Value escapeHtml(const Value &input) {
  return Value::string(mapCharacters(toString(input).asText(), [](char32_t code, std::string &to) {
    constexpr const char *Entities[] = {"&amp;", "&lt;", "&gt;", "&#34;", "&#39;"};
    if (size_t at = std::u32string_view(U"&<>\"'").find(code); at != std::u32string_view::npos)
      to += Entities[at];
    else
      appendUtf8(to, code);
  }));
}

std::optional<Value> textFilter(std::string_view name, const Value &input,
                                const Arguments &arguments) {
  if (name == "string" || name == "safe")
    return toString(input);
  if (name == "tojson")
    return dumpJson(input, arguments);
  if (name == "trim")
    return callMethod("strip", toString(input), arguments);
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "title" ||
      name == "replace")
    return callMethod(name, toString(input), arguments);
  if (name == "indent")
    return indent(input, arguments);
  if (name == "escape" || name == "e")
    return escapeHtml(input);
  if (name == "format")
    return applyOperator("%", toString(input),
                         Value::list(arguments.positional, Value::Kind::Tuple));
  return std::nullopt;
}

std::optional<double> parseReal(const Value &input) {
  if (input.isNumber())
    return input.asReal();
  std::string_view text = input.isString() ? trimSpace(input.str()) : "";
  Budget::spendBytes(input.isString() ? input.str().size() : 0);
  double value;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  bool isWhole = error == std::errc() && end == text.data() + text.size();
  return isWhole ? std::optional(value) : std::nullopt;
}

std::optional<Value> numberFilter(std::string_view name, const Value &input,
                                  const Arguments &arguments) {
  if (name == "int") {
    if (input.isIntegral())
      return Value::integer(input.asInteger());
    std::optional<double> real = parseReal(input);
    return real && std::abs(*real) < 0x1p63
               ? Value::integer(static_cast<int64_t>(*real))
               : orElse(arguments.get(0, "default"), Value::integer(0));
  }
  if (name == "float") {
    std::optional<double> real = parseReal(input);
    return real ? Value::real(*real) : orElse(arguments.get(0, "default"), Value::real(0));
  }
  if (name == "abs")
    return input.asReal() < 0 ? applyOperator("-", Value::integer(0), input) : input;
  if (name == "round") {
    double scale = std::pow(10, orElse(arguments.get(0, "precision"), Value::integer(0)).asReal());
    std::string method = toString(arguments.get(1, "method")).str();
    double scaled = input.asReal() * scale;
    return Value::real((method == "ceil"    ? std::ceil(scaled)
                        : method == "floor" ? std::floor(scaled)
                                            : std::nearbyint(scaled)) /
                       scale);
  }
  return std::nullopt;
}

} // namespace

Value applyFilter(std::string_view name, const Value &input, const Arguments &arguments) {
  if (name == "default" || name == "d") {
    bool isMissing = arguments.get(1, "boolean").isTrue() ? !input.isTrue() : !input.isDefined();
    return isMissing ? orElse(arguments.get(0, "default_value"), Value::string("")) : input;
  }
  for (auto *group : {textFilter, sequenceFilter, numberFilter})
    if (std::optional<Value> result = group(name, input, arguments))
      return *result;
  fail("unknown filter '{}'", name);
}

} // namespace mlxcel::text::jinja
