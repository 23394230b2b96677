#include "runtime/text/jinja/Operators.h"

#include "runtime/support/Error.h"
#include "runtime/text/Strings.h"
#include "runtime/text/Utf8.h"
#include "runtime/text/jinja/Limits.h"
#include "runtime/text/jinja/Printing.h"

#include <algorithm>
#include <cmath>

namespace mlxcel::text::jinja {
namespace {

using Kind = Value::Kind;

int64_t integerArithmetic(std::string_view symbol, int64_t a, int64_t b) {
  int64_t result = 1;
  bool overflows = false;
  if (symbol == "+") {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (symbol == "-") {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (symbol == "*") {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (symbol == "**") {
    for (; b > 0 && !overflows; --b, Budget::spend(1))
      overflows = __builtin_mul_overflow(result, a, &result);
  } else if (b == -1) {
    return symbol == "%" ? 0 : integerArithmetic("-", 0, a);
  } else {
    bool roundsDown = a % b != 0 && (a < 0) != (b < 0);
    result = symbol == "%" ? a % b + (roundsDown ? b : 0) : a / b - roundsDown;
  }
  if (overflows)
    fail("an integer overflows 64 bits");
  return result;
}

Value arithmetic(std::string_view symbol, const Value &left, const Value &right) {
  double a = left.asReal(), b = right.asReal();
  if (b == 0 && (symbol[0] == '/' || symbol == "%"))
    fail("division by zero");
  if (left.isIntegral() && right.isIntegral() && symbol != "/" && (symbol != "**" || b >= 0))
    return Value::integer(integerArithmetic(symbol, left.asInteger(), right.asInteger()));
  return Value::real(symbol == "+"    ? a + b
                     : symbol == "-"  ? a - b
                     : symbol == "*"  ? a * b
                     : symbol == "/"  ? a / b
                     : symbol == "//" ? std::floor(a / b)
                     : symbol == "%"  ? a - b * std::floor(a / b)
                                      : std::pow(a, b));
}

Value repeat(const Value &sequence, int64_t count) {
  if (sequence.isString()) {
    MarkedText text;
    for (int64_t i = 0; i < count; ++i)
      print(text, sequence);
    return Value::string(std::move(text));
  }
  List items;
  for (int64_t i = 0; i < count; ++i) {
    Budget::spendBytes(2 * sequence.asList().size() * sizeof(Value));
    items.insert(items.end(), sequence.asList().begin(), sequence.asList().end());
  }
  return Value::list(std::move(items), sequence.kind());
}

/// Python's `%` on a string, for %s, %r, %d and %%.
Value interpolate(const MarkedText &format, const Value &arguments) {
  List values = arguments.kind() == Kind::Tuple ? arguments.asList() : List{arguments};
  MarkedText out;
  size_t done = 0, used = 0;
  for (size_t at; (at = format.str().find('%', done)) != std::string::npos; done = at + 2) {
    out.append(format, done, at);
    char conversion = format.str()[at + 1];
    if (conversion == '%')
      out.append("%");
    else if (used == values.size())
      fail("too few arguments for a format");
    else if (conversion == 'r')
      printRepr(out, values[used++]);
    else if (conversion == 's' || (conversion == 'd' && values[used].kind() == Kind::Integer))
      print(out, values[used++]);
    else
      fail("only %s, %r and %d of an integer are supported in a format");
  }
  out.append(format, done);
  return Value::string(std::move(out));
}

bool isIn(const Value &item, const Value &container) {
  if (container.isString()) {
    Budget::spendBytes(container.str().size());
    return contains(container.str(), item.str());
  }
  if (container.isDict())
    return lookUp(container.asDict(), item).isDefined();
  Value items = toList(container);
  return std::ranges::find(items.asList(), item) != items.asList().end();
}

Value loopAttribute(const Value &loop, std::string_view name) {
  const List &items = loop.asList();
  int64_t index = loop.asInteger(), size = std::ssize(items);
  if (name == "first" || name == "last")
    return Value::boolean(index == (name == "first" ? 0 : size - 1));
  if (name == "previtem" || name == "nextitem") {
    index += name == "previtem" ? -1 : 1;
    return index >= 0 && index < size ? items[index] : Value();
  }
  const std::pair<std::string_view, int64_t> counts[] = {{"index", index + 1},
                                                         {"index0", index},
                                                         {"revindex", size - index},
                                                         {"revindex0", size - index - 1},
                                                         {"length", size},
                                                         {"depth", 1},
                                                         {"depth0", 0}};
  for (auto [key, count] : counts)
    if (name == key)
      return Value::integer(count);
  return {};
}

/// The byte at which each character begins, and the end.
std::vector<uint32_t> characterOffsets(std::string_view text) {
  Budget::spendBytes(text.size() * sizeof(uint32_t));
  std::vector<uint32_t> offsets{0};
  while (offsets.back() < text.size())
    offsets.push_back(offsets.back() + readUtf8(text.substr(offsets.back())).size);
  return offsets;
}

void forEachInSlice(int64_t size, const Value &start, const Value &stop, const Value &step,
                    const std::function<void(int64_t)> &visit) {
  auto isGiven = [](const Value &value) { return value.isDefined() && !value.isNone(); };
  int64_t stride = isGiven(step) ? std::clamp(step.asInteger(), -size - 1, size + 1) : 1;
  if (stride == 0)
    fail("a slice's step is zero");
  int64_t low = stride > 0 ? 0 : -1, high = size + low;
  auto bound = [&](const Value &value, int64_t otherwise) {
    if (!isGiven(value))
      return otherwise;
    int64_t index = value.asInteger();
    return std::clamp(index < 0 ? index + size : index, low, high);
  };
  int64_t end = bound(stop, stride > 0 ? high : low);
  for (int64_t i = bound(start, stride > 0 ? low : high); stride > 0 ? i < end : i > end;
       i += stride)
    visit(i);
}

} // namespace

Value applyOperator(std::string_view symbol, const Value &left, const Value &right) {
  if (symbol == "==" || symbol == "!=")
    return Value::boolean((left == right) == (symbol == "=="));
  if (symbol == "in" || symbol == "not in")
    return Value::boolean(isIn(left, right) == (symbol == "in"));
  if (symbol[0] == '<' || symbol[0] == '>')
    return Value::boolean((symbol[0] == '<' ? isLess(left, right) : isLess(right, left)) ||
                          (symbol.size() == 2 && left == right));
  if (symbol == "~" || (symbol == "+" && left.isString() && right.isString())) {
    MarkedText text;
    print(text, left);
    print(text, right);
    return Value::string(std::move(text));
  }
  if (left.isNumber() && right.isNumber())
    return arithmetic(symbol, left, right);
  if (symbol == "+" && left.isList() && right.isList()) {
    List items = left.asList();
    items.insert(items.end(), right.asList().begin(), right.asList().end());
    return Value::list(std::move(items), left.kind());
  }
  if (symbol == "*" && (left.isString() || left.isList()) && right.isIntegral())
    return repeat(left, right.asInteger());
  if (symbol == "*" && left.isIntegral() && (right.isString() || right.isList()))
    return repeat(right, left.asInteger());
  if (symbol == "%" && left.isString())
    return interpolate(left.asText(), right);
  fail("'{}' does not apply to {} and {}", symbol, left.typeName(), right.typeName());
}

bool isLess(const Value &left, const Value &right) {
  Budget::spend(1);
  if (left.isIntegral() && right.isIntegral())
    return left.asInteger() < right.asInteger();
  if (left.isNumber() && right.isNumber())
    return left.asReal() < right.asReal();
  if (left.isString() && right.isString()) {
    Budget::spendBytes(std::min(left.str().size(), right.str().size()));
    return left.str() < right.str();
  }
  if (!left.isList() || !right.isList())
    fail("cannot order {} and {}", left.typeName(), right.typeName());
  const List &a = left.asList(), &b = right.asList();
  auto [inA, inB] = std::mismatch(a.begin(), a.end(), b.begin(), b.end());
  return inB != b.end() && (inA == a.end() || isLess(*inA, *inB));
}

Value getItem(const Value &object, const Value &key) {
  if (!object.isDefined())
    fail("cannot take '{}' of an undefined value", toString(key).str());
  if (object.isDict())
    return lookUp(object.asDict(), key);
  if (object.kind() == Kind::Namespace)
    return lookUp(object.asNamespace(), key);
  if (object.kind() == Kind::Loop && key.isString())
    return loopAttribute(object, key.str());
  if (!key.isIntegral() || !(object.isList() || object.isString()))
    return {};
  int64_t size = lengthOf(object), index = key.asInteger();
  index += index < 0 ? size : 0;
  if (index < 0 || index >= size)
    return {};
  if (object.isList())
    return object.asList()[index];
  return getSlice(object, Value::integer(index), Value::integer(index + 1), {});
}

Value getSlice(const Value &object, const Value &start, const Value &stop, const Value &step) {
  if (object.isString()) {
    std::vector<uint32_t> offsets = characterOffsets(object.str());
    MarkedText text;
    forEachInSlice(std::ssize(offsets) - 1, start, stop, step,
                   [&](int64_t i) { text.append(object.asText(), offsets[i], offsets[i + 1]); });
    return Value::string(std::move(text));
  }
  const List &source = object.asList();
  List items;
  forEachInSlice(std::ssize(source), start, stop, step,
                 [&](int64_t i) { items.push_back(source[i]); });
  return Value::list(std::move(items), object.kind() == Kind::Tuple ? Kind::Tuple : Kind::List);
}

Value toList(const Value &value) {
  if (value.isList())
    return value;
  List items;
  if (value.isDict()) {
    for (const auto &member : value.asDict())
      items.push_back(member.first);
  } else if (value.isString()) {
    std::vector<uint32_t> offsets = characterOffsets(value.str());
    for (size_t i = 1; i < offsets.size(); ++i)
      items.push_back(Value::string(value.asText().slice(offsets[i - 1], offsets[i])));
  } else if (value.isDefined()) {
    fail("cannot iterate over {}", value.typeName());
  }
  return Value::list(std::move(items));
}

Value itemsOf(const Value &dict) {
  List pairs;
  if (dict.isDefined())
    for (const auto &[key, value] : dict.asDict())
      pairs.push_back(Value::list({key, value}, Kind::Tuple));
  return Value::list(std::move(pairs));
}

int64_t lengthOf(const Value &value) {
  if (value.isString()) {
    Budget::spendBytes(2 * value.str().size());
    return static_cast<int64_t>(countUtf8(value.str()));
  }
  if (value.isDict())
    return std::ssize(value.asDict());
  return value.isDefined() ? std::ssize(value.asList()) : 0;
}

} // namespace mlxcel::text::jinja
