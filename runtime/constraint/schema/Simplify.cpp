#include "runtime/constraint/schema/Simplify.h"

#include "runtime/constraint/Limits.h"
#include "runtime/constraint/schema/Disjoint.h"
#include "runtime/constraint/schema/Scalars.h"

namespace mlxcel::constraint {
namespace {

constexpr const char *Unsupported[] = {"not",          "if",           "dependentRequired",
                                       "dependencies", "contains",     "dependentSchemas",
                                       "$dynamicRef",  "$recursiveRef"};

/// Without `type`, a schema is taken to be about the types that its keywords speak of.
constexpr std::pair<const char *, type::Set> TypeHints[] = {{"properties", type::Object},
                                                            {"required", type::Object},
                                                            {"additionalProperties", type::Object},
                                                            {"patternProperties", type::Object},
                                                            {"propertyNames", type::Object},
                                                            {"minProperties", type::Object},
                                                            {"maxProperties", type::Object},
                                                            {"unevaluatedProperties", type::Object},
                                                            {"items", type::Array},
                                                            {"prefixItems", type::Array},
                                                            {"minItems", type::Array},
                                                            {"maxItems", type::Array},
                                                            {"uniqueItems", type::Array},
                                                            {"unevaluatedItems", type::Array},
                                                            {"pattern", type::String},
                                                            {"format", type::String},
                                                            {"minLength", type::String},
                                                            {"maxLength", type::String},
                                                            {"minimum", type::Number},
                                                            {"maximum", type::Number},
                                                            {"exclusiveMinimum", type::Number},
                                                            {"exclusiveMaximum", type::Number},
                                                            {"multipleOf", type::Number}};

/// Null stands for a schema that no value satisfies.
Json unionOf(std::vector<Json> options) {
  std::erase(options, nullptr);
  return options.empty() ? Json() : options.size() == 1 ? options[0] : Json{{"anyOf", options}};
}

class Simplifier {
public:
  explicit Simplifier(const SchemaOptions &options) : options(options) {}

  Json run(const Json &root) {
    static const Json AnyObject = {{"type", "object"}};
    Conjunction schema(root);
    schema.add({&root, "#"});
    if (options.isObject)
      schema.add({&AnyObject, "#"});
    Json result = build(schema);
    if (result.is_null())
      fail("at #: no {} satisfies the schema", options.isObject ? "object" : "value");
    if (!definitions.empty())
      result["$defs"] = std::move(definitions);
    return result;
  }

private:
  struct Definition {
    std::string name;
    bool isImpossible = false, isUsed = false;
  };

  void omit(const Located &where, std::string_view problem) const {
    omitOrRefuse(options, where, problem);
  }

  /// What a reference leads to is made once, which also ends a recursion.
  Json simplify(const Conjunction &schema) {
    if (!schema.followsReference() || schema.isImpossible())
      return build(schema);
    const auto [entry, isNew] =
        defined.try_emplace(schema.identity(), Definition{fmt::format("d{}", defined.size())});
    Definition &definition = entry->second;
    definition.isUsed = !isNew;
    if (isNew) {
      Json body = build(schema);
      definition.isImpossible = body.is_null();
      if (body.is_null() && definition.isUsed)
        schema.schemas().back().refuse("no value satisfies this recursive schema");
      if (!body.is_null())
        definitions[definition.name] = std::move(body);
    }
    return definition.isImpossible ? Json() : Json{{"$ref", "#/$defs/" + definition.name}};
  }

  Json build(const Conjunction &schema) {
    if (schema.schemas().empty() || schema.isImpossible())
      return schema.isImpossible() ? Json() : Json::object();
    const Located &where = schema.schemas().back();
    if (++values > limits::SchemaValues)
      where.refuse(fmt::format("the schema describes more than {} values", limits::SchemaValues));
    if (++depth > limits::SchemaDepth)
      where.refuse(fmt::format("the schema nests more than {} deep", limits::SchemaDepth));
    const std::optional<Located> branches = schema.openUnion();
    Json result = branches ? buildUnion(schema, *branches) : buildPlain(schema);
    --depth;
    return result;
  }

  Json buildUnion(const Conjunction &schema, const Located &branches) {
    if (branches->size() > limits::Branches)
      branches.refuse(fmt::format("it has more than {} branches", limits::Branches));
    std::vector<Conjunction> chosen;
    std::vector<Json> built;
    built.reserve(branches->size());
    for (size_t index = 0; index < branches->size(); ++index)
      built.push_back(simplify(chosen.emplace_back(schema.choose(branches, index))));
    if (branches.path.ends_with("/oneOf"))
      checkDisjoint(chosen, branches);
    return unionOf(std::move(built));
  }

  void checkDisjoint(const std::vector<Conjunction> &chosen, const Located &branches) const {
    for (size_t a = 0; a < chosen.size(); ++a)
      for (size_t b = 0; b < chosen.size(); ++b)
        if (a != b && !alwaysFails(chosen[a], chosen[b]))
          return omit(branches, fmt::format("a value may fit both branch {} and branch {}: use "
                                            "anyOf, or require a member with a const",
                                            a, b));
  }

  Json buildPlain(const Conjunction &schema) {
    for (const char *keyword : Unsupported)
      for (const Located &where : schema.all(keyword))
        omit(where, "this keyword is not supported");
    if (const std::optional<std::vector<Json>> listed = schema.listedValues()) {
      choices += listed->size();
      if (choices > limits::Choices)
        schema.schemas().back().refuse(
            fmt::format("the schema lists more than {} values", limits::Choices));
      return listed->empty() ? Json() : Json{{"enum", *listed}};
    }

    type::Set types = schema.types();
    if (types == type::Any) {
      types = 0;
      for (const auto &[keyword, hinted] : TypeHints)
        types |= schema.has(keyword) ? hinted : 0;
      if (!types)
        return Json::object();
    }
    return unionOf({types & type::Object ? buildObject(schema) : Json(),
                    types & type::Array ? buildArray(schema) : Json(),
                    types & type::String ? simplifyString(schema, options) : Json(),
                    types & type::Integer ? simplifyNumber(schema, types, options) : Json(),
                    types & type::Boolean ? Json{{"type", "boolean"}} : Json(),
                    types & type::Null ? Json{{"type", "null"}} : Json()});
  }

  Json buildArray(const Conjunction &schema) {
    const int64_t least = schema.count("minItems").value_or(0);
    std::optional<int64_t> most = schema.count("maxItems");
    Json first = Json::array(), rest;
    for (size_t index = 0; index <= schema.prefixItems() && most != std::ssize(first); ++index) {
      Json item = simplify(schema.item(index));
      if (item.is_null())
        most = std::ssize(first);
      else if (index < schema.prefixItems())
        first.push_back(std::move(item));
      else
        rest = std::move(item);
    }
    if (most && least > most)
      return nullptr;
    if (least > int64_t(limits::PatternSize))
      schema.all("minItems")[0].refuse(fmt::format("it is above {}", limits::PatternSize));
    for (const Located &unique : schema.all("uniqueItems"))
      if (*unique == true && most.value_or(2) > 1)
        omit(unique, "a grammar cannot keep items unique");

    Json array = {{"type", "array"}, {"items", rest.is_null() ? Json(false) : rest}};
    if (!first.empty())
      array["prefixItems"] = first;
    if (least > 0)
      array["minItems"] = least;
    if (most && !rest.is_null())
      array["maxItems"] = *most;
    return array;
  }

  Json buildObject(const Conjunction &schema) {
    const std::set<std::string> required = schema.requiredKeys();
    Json members = Json::object();
    for (const std::string &key : schema.keys()) {
      Json member = simplify(schema.member(key));
      if (member.is_null() && required.contains(key))
        return nullptr;
      if (!member.is_null())
        members.get_ref<Json::object_t &>().emplace_back(key, std::move(member));
    }
    Json object = {{"type", "object"}, {"properties", members}, {"required", required}};
    const Json other = writesOtherKeys(schema) ? simplify(schema.member({})) : Json();
    object["additionalProperties"] = other.is_null() ? Json(false) : other;
    addKeyRules(schema, object);

    const bool isOpen =
        object["additionalProperties"] != false || object.contains("patternProperties");
    const int64_t least = schema.count("minProperties").value_or(0);
    const std::optional<int64_t> most = schema.count("maxProperties");
    if ((most && std::max(least, std::ssize(required)) > most) ||
        (!isOpen && least > std::ssize(members)))
      return nullptr;
    if (isOpen && least > std::ssize(required) + 1)
      omit(schema.all("minProperties")[0], "a grammar cannot keep keys unique");
    else if (least > std::ssize(required))
      object["minProperties"] = least;
    if (most && (isOpen || most < std::ssize(members)))
      object["maxProperties"] = *most;
    return object;
  }

  /// XGrammar follows these two only for an object that is a plain map.
  void addKeyRules(const Conjunction &schema, Json &object) {
    const bool isMap = schema.keys().empty();
    const std::vector<Located> patterns = schema.all("patternProperties");
    Json names = build(schema.of("propertyNames"));
    const bool rulesNames = names != Json::object() && names != Json{{"type", "string"}};
    if (rulesNames && (!isMap || !patterns.empty()))
      omit(schema.all("propertyNames")[0], "this is not supported beside other rules for keys");
    else if (rulesNames && names.is_null())
      object["additionalProperties"] = false;
    else if (rulesNames && object["additionalProperties"] != false)
      object["propertyNames"] = std::move(names);

    if (patterns.empty() || patterns[0]->empty())
      return;
    if (!isMap || patterns.size() > 1 || patterns[0]->size() > 1 || !patterns[0]->is_object())
      return omit(patterns[0], "only one pattern is supported, and not beside 'properties'");
    const Located member = patterns[0][patterns[0]->begin().key()];
    Conjunction values = schema.unconstrained();
    values.add(member);
    const auto pattern = usablePattern(patterns[0]->begin().key(), member, options);
    if (!pattern)
      return;
    object["additionalProperties"] = false;
    if (Json value = simplify(values); !value.is_null())
      object["patternProperties"][*pattern] = std::move(value);
  }

  const SchemaOptions &options;
  std::map<std::vector<const Json *>, Definition> defined;
  Json definitions = Json::object();
  size_t values = 0, choices = 0;
  int depth = 0;
};

} // namespace

Json simplifySchema(const Json &schema, const SchemaOptions &options) {
  return Simplifier(options).run(schema);
}

} // namespace mlxcel::constraint
