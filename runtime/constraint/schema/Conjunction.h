#pragma once

#include "runtime/support/Error.h"
#include "runtime/support/Json.h"

#include <nlohmann/json.hpp>

#include <optional>
#include <set>

namespace mlxcel::constraint {

/// A value of a schema, and where it is, as "#/properties/age".
struct Located {
  const Json *json;
  std::string path;

  const Json &operator*() const { return *json; }
  const Json *operator->() const { return json; }
  /// Points to null if there is no such member.
  Located operator[](std::string_view key) const;
  Located operator[](size_t index) const;

  [[noreturn]] void refuse(std::string_view problem) const { fail("at {}: {}", path, problem); }
};

/// JSON's types. A number is an `Integer` or a `Fraction`.
namespace type {
using Set = unsigned;
constexpr Set Null = 1, Boolean = 2, Integer = 4, Fraction = 8, String = 16, Array = 32,
              Object = 64, Number = Integer | Fraction, Any = 127;
} // namespace type

/// The schemas that one value must all satisfy: a schema, with those that its `allOf` and `$ref`
/// lead to. Its questions fail where a keyword has the wrong shape.
class Conjunction {
public:
  explicit Conjunction(const Json &root) : root(&root) {}
  void add(const Located &schema);

  const std::vector<Located> &schemas() const { return parts; }
  bool isImpossible() const { return hasFalse; }
  bool followsReference() const { return hasReference; }
  /// The keyword's value in each schema that has it.
  std::vector<Located> all(std::string_view keyword) const;
  bool has(std::string_view keyword) const { return !all(keyword).empty(); }
  /// The tightest value of a keyword whose name starts with "min" or "max".
  std::optional<int64_t> count(std::string_view keyword) const;

  /// The first `anyOf` or `oneOf` for which no branch has been chosen.
  std::optional<Located> openUnion() const;
  Conjunction choose(const Located &alternatives, size_t branch) const;
  /// Equal for two that reach the same schemas by other references.
  std::vector<const Json *> identity() const;

  type::Set types() const;
  /// What `enum` and `const` leave, if there is either.
  std::optional<std::vector<Json>> listedValues() const;
  /// False if the value surely fails. Only types, lists, lengths and bounds are looked at.
  bool mayAccept(const Json &value) const;

  /// Declared or required, in the order of their first mention.
  std::vector<std::string> keys() const;
  std::set<std::string> requiredKeys() const;
  /// With no key: any member that is not declared.
  Conjunction member(std::optional<std::string_view> key) const;
  size_t prefixItems() const;
  Conjunction item(size_t index) const;
  /// Of the schemas under a keyword.
  Conjunction of(std::string_view keyword) const;
  Conjunction unconstrained() const { return Conjunction(*root); }

private:
  const Json *root;
  std::vector<Located> parts;
  std::set<const Json *> chosen; // Lists of alternatives.
  bool hasFalse = false, hasReference = false;
};

/// The range of a number. An infinite end is open.
struct Range {
  explicit Range(const Conjunction &schema);
  bool holds(double value) const;

  double least, most;
  bool excludesLeast = false, excludesMost = false;
};

} // namespace mlxcel::constraint
