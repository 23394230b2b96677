#include "runtime/text/jinja/Value.h"

#include "runtime/support/Error.h"
#include "runtime/text/jinja/Limits.h"

#include <algorithm>
#include <bit>

namespace mlxcel::text::jinja {
namespace {

constexpr size_t AllocationBytes = 96; // What an empty string or list takes on the heap.

} // namespace

Value Value::real(double value) { return {Kind::Float, std::bit_cast<int64_t>(value)}; }

Value Value::string(MarkedText text) {
  checkTextSize(text.size());
  Budget::spendBytes(AllocationBytes + text.size() +
                     text.requestSpans().size() * sizeof(MarkedText::Span));
  return {Kind::String, 0, std::make_shared<MarkedText>(std::move(text))};
}

Value Value::list(List items, Kind kind) {
  Budget::spendBytes(AllocationBytes + items.size() * sizeof(Value));
  int depth = 0;
  for (const Value &item : items)
    depth = std::max(depth, item.depth);
  checkDepth(++depth);
  return {kind, 0, std::make_shared<List>(std::move(items)), depth};
}

Value Value::dict(Dict members) {
  Budget::spendBytes(AllocationBytes + members.size() * 2 * sizeof(Value));
  int depth = 0;
  for (const auto &[key, value] : members)
    depth = std::max({depth, key.depth, value.depth});
  checkDepth(++depth);
  return {Kind::Dict, 0, std::make_shared<Dict>(std::move(members)), depth};
}

Value Value::function(Function body) {
  Budget::spendBytes(2 * AllocationBytes);
  return {Kind::Function, 0, std::make_shared<Function>(std::move(body))};
}

Value Value::namespaceOf(Dict &members) {
  Budget::spendBytes(AllocationBytes + members.size() * 2 * sizeof(Value));
  return {Kind::Namespace, 0, std::shared_ptr<void>(std::shared_ptr<void>(), &members)};
}

Value Value::loop(const Value &list, int64_t index) {
  list.expect(list.isList(), "a list");
  return {Kind::Loop, index, list.object, list.depth};
}

std::string_view Value::typeName() const {
  constexpr std::string_view Names[] = {"undefined", "none",        "a boolean", "an integer",
                                        "a float",   "a string",    "a list",    "a tuple",
                                        "a dict",    "a namespace", "a loop",    "a function"};
  return Names[static_cast<size_t>(tag)];
}

bool Value::isTrue() const {
  if (isNumber())
    return asReal() != 0;
  if (isString())
    return !str().empty();
  if (isList())
    return !asList().empty();
  return isDict() ? !asDict().empty() : object != nullptr;
}

void Value::expect(bool holds, std::string_view what) const {
  if (!holds)
    fail("expected {}, found {}", what, typeName());
}

int64_t Value::asInteger() const {
  expect(isIntegral() || tag == Kind::Loop, "an integer");
  return number;
}

double Value::asReal() const {
  expect(isNumber(), "a number");
  return tag == Kind::Float ? std::bit_cast<double>(number) : static_cast<double>(number);
}

const MarkedText &Value::asText() const {
  expect(isString(), "a string");
  return *static_cast<MarkedText *>(object.get());
}

const List &Value::asList() const {
  expect(isList() || tag == Kind::Loop, "a list");
  return *static_cast<List *>(object.get());
}

const Dict &Value::asDict() const {
  expect(isDict(), "a dict");
  return *static_cast<Dict *>(object.get());
}

Dict &Value::asNamespace() const {
  expect(tag == Kind::Namespace, "a namespace");
  return *static_cast<Dict *>(object.get());
}

const Function &Value::asFunction() const {
  expect(tag == Kind::Function, "a function");
  return *static_cast<Function *>(object.get());
}

bool Value::operator==(const Value &other) const {
  Budget::spend(1);
  if (isNumber() && other.isNumber())
    return isIntegral() && other.isIntegral() ? number == other.number : asReal() == other.asReal();
  if (tag != other.tag)
    return false;
  if (object == other.object)
    return true;
  if (isString()) {
    Budget::spendBytes(str().size() == other.str().size() ? str().size() : 0);
    return str() == other.str();
  }
  if (isList())
    return asList() == other.asList();
  return isDict() && asDict().size() == other.asDict().size() &&
         std::ranges::all_of(asDict(), [&](const auto &member) {
           return lookUp(other.asDict(), member.first) == member.second;
         });
}

Value lookUp(const Dict &dict, const Value &key) {
  if (key.isString())
    return lookUp(dict, key.str());
  for (const auto &[name, value] : dict)
    if (name == key)
      return value;
  return {};
}

Value lookUp(const Dict &dict, std::string_view key) {
  Budget::spendBytes(dict.size() * (4 + key.size() / 4));
  for (const auto &[name, value] : dict)
    if (name.isString() && name.str() == key)
      return value;
  return {};
}

void assign(Dict &dict, const Value &key, Value value) {
  for (auto &[name, old] : dict)
    if (name == key) {
      old = std::move(value);
      return;
    }
  Budget::spendBytes(2 * sizeof(Value));
  dict.emplace_back(key, std::move(value));
}

} // namespace mlxcel::text::jinja
