// The tests after `is`, and the global functions.
#include "runtime/support/Error.h"
#include "runtime/text/jinja/Builtins.h"
#include "runtime/text/jinja/Operators.h"
#include "runtime/text/jinja/Printing.h"
#include "runtime/text/jinja/Template.h"

#include <ctime>

namespace mlxcel::text::jinja {
namespace {

using Kind = Value::Kind;

constexpr std::pair<std::string_view, Kind> KindTests[] = {
    {"undefined", Kind::Undefined}, {"none", Kind::None},        {"boolean", Kind::Bool},
    {"integer", Kind::Integer},     {"float", Kind::Float},      {"string", Kind::String},
    {"mapping", Kind::Dict},        {"callable", Kind::Function}};

constexpr std::pair<std::string_view, std::string_view> OperatorTests[] = {
    {"eq", "=="}, {"equalto", "=="}, {"ne", "!="},         {"lt", "<"},  {"lessthan", "<"},
    {"le", "<="}, {"gt", ">"},       {"greaterthan", ">"}, {"ge", ">="}, {"in", "in"}};

Value range(const Arguments &arguments) {
  constexpr size_t MaxLength = 100'000; // As in Jinja's sandbox.
  size_t count = arguments.positional.size();
  int64_t at = count > 1 ? arguments.get(0).asInteger() : 0;
  int64_t stop = arguments.get(count > 1).asInteger();
  int64_t step = count > 2 ? arguments.get(2).asInteger() : 1;
  if (step == 0)
    fail("a range's step is zero");
  List numbers;
  while (step > 0 ? at < stop : at > stop) {
    if (numbers.size() == MaxLength)
      fail("a range is longer than {}", MaxLength);
    numbers.push_back(Value::integer(at));
    if (__builtin_add_overflow(at, step, &at))
      break;
  }
  return Value::list(std::move(numbers));
}

Value makeDict(const Arguments &arguments) {
  Dict members;
  Value source = arguments.get(0);
  Value pairs = source.isDict() ? itemsOf(source) : toList(source);
  for (const Value &pair : pairs.asList())
    assign(members, getItem(pair, Value::integer(0)), getItem(pair, Value::integer(1)));
  for (const auto &[name, value] : arguments.named)
    assign(members, name, value);
  return Value::dict(std::move(members));
}

Value raiseException(const Arguments &arguments) {
  throw Refusal(toString(arguments.get(0, "message")).str());
}

Value formatNow(const Arguments &arguments) {
  Value format = arguments.get(0, "format");
  std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  char text[256];
  size_t size = std::strftime(text, sizeof text, format.str().c_str(), &local);
  return Value::string(MarkedText({text, size}, !format.asText().requestSpans().empty()));
}

} // namespace

bool applyTest(std::string_view name, const Value &input, const Arguments &arguments) {
  if (name == "defined")
    return input.isDefined();
  for (auto [test, kind] : KindTests)
    if (name == test)
      return input.kind() == kind;
  for (auto [test, symbol] : OperatorTests)
    if (name == test || name == symbol)
      return applyOperator(symbol, input, arguments.get(0)).isTrue();
  if (name == "true" || name == "false")
    return input.kind() == Kind::Bool && input.isTrue() == (name == "true");
  if (name == "number")
    return input.isNumber();
  if (name == "iterable" || name == "sequence")
    return input.isString() || input.isList() || input.isDict() || !input.isDefined();
  if (name == "sameas")
    return input.kind() == arguments.get(0).kind() && input == arguments.get(0);
  if (name == "even" || name == "odd" || name == "divisibleby") {
    Value divisor = name == "divisibleby" ? arguments.get(0) : Value::integer(2);
    return applyOperator("%", input, divisor) == Value::integer(name == "odd");
  }
  if (name == "lower" || name == "upper") {
    Value text = toString(input);
    return callMethod(name, text, {}) == text &&
           callMethod(name == "lower" ? "upper" : "lower", text, {}) != text;
  }
  fail("unknown test '{}'", name);
}

Dict globalFunctions() {
  return {{Value::string("range"), Value::function(range)},
          {Value::string("dict"), Value::function(makeDict)},
          {Value::string("raise_exception"), Value::function(raiseException)},
          {Value::string("strftime_now"), Value::function(formatNow)}};
}

} // namespace mlxcel::text::jinja
