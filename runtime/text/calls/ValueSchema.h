#pragma once

#include "runtime/support/Json.h"

#include <vector>

namespace mlxcel::text {

/// What a tool's JSON schema says of one value, seen through its unions and references. It tells
/// how to read the value, and validates nothing. The schema must outlive it.
class ValueSchema {
public:
  /// Says nothing.
  ValueSchema() = default;
  explicit ValueSchema(const Json &schema, const Json *root = nullptr);

  ValueSchema member(std::string_view key) const;
  ValueSchema item(size_t index) const;

  bool namesTypes() const { return !types.empty(); }
  bool allows(std::string_view type) const;
  bool allowsTypeOf(const Json &value) const;
  bool declares(std::string_view key) const;
  /// Whether it lists this very string.
  bool lists(std::string_view text) const;

private:
  void add(const Json &schema);

  const Json *root = nullptr;
  std::vector<const Json *> alternatives;
  std::vector<std::string_view> types;
};

/// The function of this name in an OpenAI list of tools, or null.
const Json &findFunction(const Json &tools, std::string_view name);
/// The schema of its arguments, or null.
const Json &parametersOf(const Json &tools, std::string_view name);

} // namespace mlxcel::text
