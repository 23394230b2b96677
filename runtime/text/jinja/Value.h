#pragma once

#include "runtime/text/MarkedText.h"

#include <cstdint>
#include <functional>
#include <memory>

namespace mlxcel::text::jinja {

class Value;
struct Arguments;

using List = std::vector<Value>;
using Dict = std::vector<std::pair<Value, Value>>;
using Function = std::function<Value(const Arguments &)>;

/// A Python value. All but a namespace are immutable, as in the sandbox that transformers uses.
class Value {
public:
  enum class Kind : uint8_t {
    Undefined,
    None,
    Bool,
    Integer,
    Float,
    String,
    List,
    Tuple,
    Dict,
    Namespace,
    Loop,
    Function,
  };

  Value() = default;
  static Value none() { return {Kind::None, 0}; }
  static Value boolean(bool value) { return {Kind::Bool, value}; }
  static Value integer(int64_t value) { return {Kind::Integer, value}; }
  static Value real(double value);
  static Value string(MarkedText text);
  static Value string(std::string_view text) { return string(MarkedText(std::string(text))); }
  static Value list(List items, Kind kind = Kind::List);
  static Value dict(Dict members);
  static Value function(Function body);
  /// The caller owns the members, so that a namespace which holds itself is still freed.
  static Value namespaceOf(Dict &members);
  /// The variable `loop`, at one item of a list.
  static Value loop(const Value &list, int64_t index);

  Kind kind() const { return tag; }
  std::string_view typeName() const;
  bool isDefined() const { return tag != Kind::Undefined; }
  bool isNone() const { return tag == Kind::None; }
  bool isIntegral() const { return tag == Kind::Bool || tag == Kind::Integer; }
  bool isNumber() const { return isIntegral() || tag == Kind::Float; }
  bool isString() const { return tag == Kind::String; }
  bool isList() const { return tag == Kind::List || tag == Kind::Tuple; }
  bool isDict() const { return tag == Kind::Dict; }
  bool isTrue() const;

  // Each of these fails for a value of another kind.
  int64_t asInteger() const; // A loop gives its index.
  double asReal() const;
  const MarkedText &asText() const;
  const std::string &str() const { return asText().str(); }
  const List &asList() const; // A loop gives its items.
  const Dict &asDict() const;
  Dict &asNamespace() const;
  const Function &asFunction() const;

  bool operator==(const Value &other) const;

private:
  Value(Kind tag, int64_t number, std::shared_ptr<void> object = {}, int depth = 0)
      : tag(tag), depth(depth), number(number), object(std::move(object)) {}
  void expect(bool holds, std::string_view what) const;

  Kind tag = Kind::Undefined;
  int depth = 0; // Of the containers in it. Bounded, as destroying them recurses.
  int64_t number = 0;
  std::shared_ptr<void> object;
};

/// Undefined when the key is absent.
Value lookUp(const Dict &dict, const Value &key);
Value lookUp(const Dict &dict, std::string_view key);
void assign(Dict &dict, const Value &key, Value value);

struct Arguments {
  List positional;
  Dict named;

  /// A parameter by position or by name; undefined when it is not given.
  Value get(size_t index, std::string_view name = {}) const {
    return index < positional.size() ? positional[index] : lookUp(named, name);
  }
};

} // namespace mlxcel::text::jinja
