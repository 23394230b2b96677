#include "runtime/constraint/schema/Conjunction.h"

#include "runtime/constraint/Limits.h"
#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"
#include "runtime/text/Utf8.h"

#include <cmath>

namespace mlxcel::constraint {
namespace {

constexpr std::pair<std::string_view, type::Set> TypeNames[] = {
    {"null", type::Null},     {"boolean", type::Boolean}, {"integer", type::Integer},
    {"number", type::Number}, {"string", type::String},   {"array", type::Array},
    {"object", type::Object}};

/// Keywords that say nothing of a value, or only lead to other schemas.
constexpr std::string_view Passive[] = {"$ref",  "allOf",       "$defs",        "definitions",
                                        "title", "description", "default",      "$schema",
                                        "$id",   "examples",    "discriminator"};

type::Set typeNamed(const Json &name, const Located &where) {
  for (const auto &[known, set] : TypeNames)
    if (name == known)
      return set;
  where.refuse(fmt::format("{} is not a type", printable(text::compactJson(name))));
}

type::Set typeOf(const Json &value) {
  if (value.is_number())
    return value.get<double>() == std::floor(value.get<double>()) ? type::Integer : type::Fraction;
  return typeNamed(value.type_name(), {});
}

Located expect(const Located &value, bool holds, std::string_view what) {
  if (!holds)
    value.refuse(fmt::format("expected {}, found {}", what, value->type_name()));
  return value;
}

Located asList(const Located &value) { return expect(value, value->is_array(), "a list"); }

/// The older drafts write `items: [...]` and `additionalItems`.
std::pair<Located, Located> itemSchemas(const Located &schema) {
  if (schema["items"]->is_array())
    return {schema["items"], schema["additionalItems"]};
  return {schema["prefixItems"], schema[schema->contains("items") ? "items" : "unevaluatedItems"]};
}

} // namespace

Located Located::operator[](std::string_view key) const {
  return {&jsonMember(*json, key), path + '/' + printable(key)};
}

Located Located::operator[](size_t index) const {
  return {&json->at(index), fmt::format("{}/{}", path, index)};
}

void Conjunction::add(const Located &schema) {
  hasFalse |= *schema == false;
  if (schema->is_boolean() || schema->is_null() ||
      std::ranges::count(parts, schema.json, &Located::json))
    return;
  if (std::ssize(parts) == limits::Nesting)
    schema.refuse(fmt::format("more than {} schemas apply to one value", limits::Nesting));
  parts.push_back(expect(schema, schema->is_object(), "a schema"));
  if (schema->contains("$ref")) {
    const std::string_view name = text::textMember(*schema, "$ref");
    const Json *target = text::followReference(*root, name);
    if (!target)
      schema["$ref"].refuse(fmt::format("'{}' names nothing in this schema", printable(name)));
    hasReference = true;
    add({target, printable(name)});
  }
  if (const Located others = schema["allOf"]; !others->is_null())
    for (size_t index = 0; index < asList(others)->size(); ++index)
      add(others[index]);
}

std::vector<Located> Conjunction::all(std::string_view keyword) const {
  std::vector<Located> found;
  for (const Located &part : parts)
    if (!jsonMember(*part, keyword).is_null() || (keyword == "const" && part->contains("const")))
      found.push_back(part[keyword]);
  return found;
}

std::optional<int64_t> Conjunction::count(std::string_view keyword) const {
  std::optional<int64_t> tightest;
  for (const Located &value : all(keyword)) {
    expect(value, value->is_number() && *value >= 0, "a count");
    const auto number = int64_t(std::min<double>(value->get<double>(), INT32_MAX));
    tightest = keyword.starts_with("min") ? std::max(number, tightest.value_or(number))
                                          : std::min(number, tightest.value_or(number));
  }
  return tightest;
}

std::optional<Located> Conjunction::openUnion() const {
  for (const char *keyword : {"anyOf", "oneOf"})
    for (const Located &alternatives : all(keyword))
      if (!chosen.contains(alternatives.json))
        return asList(alternatives);
  return std::nullopt;
}

Conjunction Conjunction::choose(const Located &alternatives, size_t branch) const {
  Conjunction result = *this;
  result.chosen.insert(alternatives.json);
  result.hasReference = false;
  result.add(alternatives[branch]);
  return result;
}

std::vector<const Json *> Conjunction::identity() const {
  std::vector<const Json *> active;
  for (const Located &part : parts)
    for (const auto &[keyword, value] : part->get_ref<const Json::object_t &>())
      if (!std::ranges::count(Passive, keyword) && !chosen.contains(&value))
        active.push_back(&value);
  std::ranges::sort(active);
  return active;
}

type::Set Conjunction::types() const {
  type::Set common = hasFalse ? 0 : type::Any;
  for (const Located &names : all("type")) {
    type::Set named = 0;
    for (const Json &name : *names) // A string is its own only item.
      named |= typeNamed(name, names);
    common &= named;
  }
  return common;
}

std::optional<std::vector<Json>> Conjunction::listedValues() const {
  std::vector<Json> values;
  if (const std::vector<Located> fixed = all("const"); !fixed.empty())
    values.push_back(*fixed[0]);
  else if (const std::vector<Located> lists = all("enum"); !lists.empty())
    values = asList(lists[0])->get_ref<const Json::array_t &>();
  else
    return std::nullopt;
  if (values.size() > limits::Choices)
    all("enum")[0].refuse(fmt::format("it has more than {} values", limits::Choices));
  std::erase_if(values, [&](const Json &value) { return !mayAccept(value); });
  return values;
}

bool Conjunction::mayAccept(const Json &value) const {
  if (!(types() & typeOf(value)) || (value.is_number() && !Range(*this).holds(value)))
    return false;
  for (const Located &fixed : all("const"))
    if (*fixed != value)
      return false;
  for (const Located &list : all("enum"))
    if (std::find(list->begin(), list->end(), value) == list->end())
      return false;
  if (!value.is_string())
    return true;
  const auto length = int64_t(text::countUtf8(value.get<std::string_view>()));
  return length >= count("minLength").value_or(0) && length <= count("maxLength").value_or(length);
}

std::vector<std::string> Conjunction::keys() const {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const Located &members : all("properties"))
    for (const auto &member : expect(members, members->is_object(), "an object")->items())
      if (seen.insert(member.key()).second)
        names.push_back(member.key());
  std::ranges::set_difference(requiredKeys(), seen, std::back_inserter(names));
  return names;
}

std::set<std::string> Conjunction::requiredKeys() const {
  std::set<std::string> names;
  for (const Located &list : all("required"))
    for (size_t index = 0; index < asList(list)->size(); ++index)
      names.insert(*expect(list[index], list[index]->is_string(), "a name"));
  return names;
}

Conjunction Conjunction::member(std::optional<std::string_view> key) const {
  Conjunction result(*root);
  for (const Located &part : parts) {
    const bool isDeclared = key && !jsonMember(jsonMember(*part, "properties"), *key).is_null();
    result.add(isDeclared ? part["properties"][*key] : part["additionalProperties"]);
    if (!key)
      result.add(part["unevaluatedProperties"]);
  }
  return result;
}

size_t Conjunction::prefixItems() const {
  size_t most = 0;
  for (const Located &part : parts)
    if (const Located first = itemSchemas(part).first; !first->is_null())
      most = std::max(most, asList(first)->size());
  return most;
}

Conjunction Conjunction::item(size_t index) const {
  Conjunction result(*root);
  for (const Located &part : parts) {
    const auto [first, rest] = itemSchemas(part);
    result.add(index < first->size() ? first[index] : rest);
  }
  return result;
}

Conjunction Conjunction::of(std::string_view keyword) const {
  Conjunction result(*root);
  for (const Located &schema : all(keyword))
    result.add(schema);
  return result;
}

Range::Range(const Conjunction &schema) : least(-HUGE_VAL), most(HUGE_VAL) {
  const auto tighten = [&](const char *closed, const char *open, double sign, double &end,
                           bool &isExcluded) {
    for (const Located &part : schema.schemas())
      for (const char *keyword : {closed, open}) {
        const Located bound = part[keyword];
        if (bound->is_null() || (keyword == open && bound->is_boolean()))
          continue;
        const double value = *expect(bound, bound->is_number(), "a number");
        const bool excludes = keyword == open || *part[open] == true; // As in draft 4.
        if (sign * value > sign * end || (value == end && excludes))
          std::tie(end, isExcluded) = std::pair(value, excludes);
      }
  };
  tighten("minimum", "exclusiveMinimum", 1, least, excludesLeast);
  tighten("maximum", "exclusiveMaximum", -1, most, excludesMost);
}

bool Range::holds(double value) const {
  return (excludesLeast ? value > least : value >= least) &&
         (excludesMost ? value < most : value <= most);
}

} // namespace mlxcel::constraint
