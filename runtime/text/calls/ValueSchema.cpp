#include "runtime/text/calls/ValueSchema.h"

#include "runtime/text/JsonFields.h"

#include <algorithm>

namespace mlxcel::text {
namespace {

constexpr size_t MaxAlternatives = 256;

} // namespace

ValueSchema::ValueSchema(const Json &schema, const Json *root) : root(root ? root : &schema) {
  add(schema);
}

void ValueSchema::add(const Json &schema) {
  if (!schema.is_object() || alternatives.size() == MaxAlternatives ||
      std::ranges::count(alternatives, &schema))
    return;
  alternatives.push_back(&schema);
  for (const Json &type : jsonMember(schema, "type"))
    if (type.is_string())
      types.push_back(type.get<std::string_view>());
  for (const Json &choice : jsonMember(schema, "enum"))
    types.emplace_back(choice.type_name());
  if (schema.contains("const"))
    types.emplace_back(schema["const"].type_name());
  for (const char *key : {"anyOf", "oneOf", "allOf"})
    for (const Json &option : jsonMember(schema, key))
      add(option);
  if (const Json *target = followReference(*root, textMember(schema, "$ref")))
    add(*target);
}

ValueSchema ValueSchema::member(std::string_view key) const {
  ValueSchema result;
  result.root = root;
  for (const Json *schema : alternatives) {
    const Json &own = jsonMember(jsonMember(*schema, "properties"), key);
    result.add(own.is_null() ? jsonMember(*schema, "additionalProperties") : own);
  }
  return result;
}

ValueSchema ValueSchema::item(size_t index) const {
  ValueSchema result;
  result.root = root;
  for (const Json *schema : alternatives) {
    const Json &first = jsonMember(*schema, "prefixItems");
    result.add(first.is_array() && index < first.size() ? first[index]
                                                        : jsonMember(*schema, "items"));
  }
  return result;
}

bool ValueSchema::allows(std::string_view type) const { return std::ranges::count(types, type); }

bool ValueSchema::allowsTypeOf(const Json &value) const {
  return allows(value.type_name()) || (value.is_number_integer() && allows("integer"));
}

bool ValueSchema::declares(std::string_view key) const {
  return std::ranges::any_of(alternatives, [&](const Json *schema) {
    return !jsonMember(jsonMember(*schema, "properties"), key).is_null();
  });
}

bool ValueSchema::lists(std::string_view text) const {
  const Json value = text;
  return std::ranges::any_of(alternatives, [&](const Json *schema) {
    const Json &choices = jsonMember(*schema, "enum");
    return jsonMember(*schema, "const") == value ||
           std::find(choices.begin(), choices.end(), value) != choices.end();
  });
}

const Json &findFunction(const Json &tools, std::string_view name) {
  for (const Json &tool : tools)
    if (const Json &function = jsonMember(tool, "function"); textMember(function, "name") == name)
      return function;
  static const Json None;
  return None;
}

const Json &parametersOf(const Json &tools, std::string_view name) {
  return jsonMember(findFunction(tools, name), "parameters");
}

} // namespace mlxcel::text
