#include "runtime/constraint/XmlArguments.h"

#include "runtime/constraint/Format.h"
#include "runtime/constraint/Limits.h"
#include "runtime/constraint/schema/Simplify.h"
#include "runtime/support/Error.h"
#include "runtime/text/JsonFields.h"

namespace mlxcel::constraint {
namespace {

using text::ArgumentLines;

const std::string Date = R"(\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01]))";
const std::string Time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-][01]\d:[0-5]\d))";
const std::pair<std::string_view, std::string> FormatPatterns[] = {
    {"date", Date},
    {"time", Time},
    {"date-time", Date + "T" + Time},
    {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"}};

class Builder {
public:
  Builder(const Json &root, const ArgumentLines &lines) : root(root), lines(lines) {}

  Json arguments(const Json &given, int depth = 0) const {
    const Json &schema = *resolve(given, depth);
    format::List parts;
    for (const Json &branch : jsonMember(schema, "anyOf"))
      parts.push_back(arguments(branch, depth + 1));
    if (!parts.empty())
      return format::choice(std::move(parts));
    for (const char *keyword : {"enum", "minProperties", "maxProperties", "propertyNames"})
      if (schema.contains(keyword))
        fail("at #: '{}' is not supported for the arguments of this model's calls", keyword);

    const Json &required = schema["required"];
    for (const auto &member : schema["properties"].items()) {
      Json line = argument(format::literal(member.key()), member.value());
      const bool isRequired = std::count(required.begin(), required.end(), member.key());
      parts.push_back(isRequired ? std::move(line) : format::optional(std::move(line)));
    }
    // Beside declared keys, another could repeat one of them with a wrong value.
    if (const Json &other = schema["additionalProperties"]; parts.empty() && other != false)
      return format::repeated(argument(format::regex("[a-zA-Z_][a-zA-Z0-9_-]*"), other));
    return format::sequence(std::move(parts));
  }

private:
  const Json *resolve(const Json &schema, int depth) const {
    if (depth > limits::SchemaDepth)
      fail("at #: the schema's unions nest more than {} deep", limits::SchemaDepth);
    const Json *target = text::followReference(root, text::textMember(schema, "$ref"));
    return target ? target : &schema;
  }

  Json argument(Json key, const Json &schema) const {
    return format::sequence(
        {format::literal(lines.beforeKey), std::move(key), format::literal(lines.beforeValue),
         value(schema, 0),
         format::literal(fmt::format("{}{}{}", lines.afterValue, lines.close, lines.lineEnd))});
  }

  /// A string has no quotes. Anything else is JSON.
  Json value(const Json &given, int depth) const {
    const Json &schema = *resolve(given, depth);
    format::List options;
    for (const Json &branch : jsonMember(schema, "anyOf"))
      options.push_back(value(branch, depth + 1));
    for (const Json &listed : jsonMember(schema, "enum"))
      options.push_back(
          format::literal(listed.is_string() ? listed.get<std::string>() : listed.dump()));
    if (!options.empty())
      return format::choice(std::move(options));
    if (schema.empty() || schema["type"] == "string")
      return string(schema);
    Json whole = schema;
    if (schema.dump().find("\"$ref\"") != std::string::npos)
      whole["$defs"] = jsonMember(root, "$defs");
    return format::value(std::move(whole));
  }

  Json string(const Json &schema) const {
    if (schema.contains(RawLength))
      return countedText(schema[RawLength][0], schema[RawLength][1]);
    if (schema.contains("pattern"))
      return format::regex(text::textMember(schema, "pattern"));
    for (const auto &[name, pattern] : FormatPatterns)
      if (text::textMember(schema, "format") == name)
        return format::regex(pattern);
    return format::freeText({lines.close});
  }

  /// `most` is -1 for no bound.
  Json countedText(int least, int most) const {
    Json rest = format::freeText({lines.close});
    if (most >= 0)
      rest["max_chars"] = most - least;
    // The letters that must come cannot be the start of the closing tag.
    const char *letter = most >= 0 ? "[^<]" : "([^<]|<[^/])";
    return least ? format::sequence({format::regex(fmt::format("{}{{{}}}", letter, least)), rest})
                 : rest;
  }

  const Json &root;
  ArgumentLines lines;
};

} // namespace

Json xmlArguments(const Json &schema, const ArgumentLines &lines) {
  return Builder(schema, lines).arguments(schema);
}

} // namespace mlxcel::constraint
