#include "runtime/constraint/Format.h"

#include "runtime/constraint/Diagnostics.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"
#include "runtime/text/JsonFields.h"

#include <xgrammar/grammar.h>

namespace mlxcel::constraint::format {
namespace {

/// Enough to indent. Without a bound, a small model may write white space for ever.
constexpr int MostSpaces = 20;

xgrammar::Grammar convert(const Json &format) try {
  const Warnings warnings;
  const auto result = xgrammar::Grammar::FromStructuralTag(document(format));
  if (const auto *refusal = std::get_if<xgrammar::StructuralTagError>(&result))
    std::visit([](const auto &error) { throw Error(error.what()); }, *refusal);
  warnings.failIfAny();
  return std::get<xgrammar::Grammar>(result);
} catch (const std::runtime_error &error) {
  const std::string_view message = error.what(); // Later lines repeat the source.
  throw Error(printable(message.substr(0, message.find('\n'))));
}

} // namespace

Json literal(std::string_view text) { return {{"type", "const_string"}, {"value", text}}; }
Json regex(std::string_view pattern) { return {{"type", "regex"}, {"pattern", pattern}}; }
Json choice(List options) { return {{"type", "or"}, {"elements", std::move(options)}}; }
Json optional(Json content) { return {{"type", "optional"}, {"content", std::move(content)}}; }
Json repeated(Json content) { return {{"type", "star"}, {"content", std::move(content)}}; }

Json sequence(List parts) {
  return parts.empty() ? literal("") : Json{{"type", "sequence"}, {"elements", std::move(parts)}};
}

Json between(std::string_view begin, Json content, std::string_view end) {
  return {{"type", "tag"}, {"begin", begin}, {"content", std::move(content)}, {"end", end}};
}

Json freeText(const std::vector<std::string_view> &excluded, std::optional<int> maxTokens) {
  Json text = {{"type", "any_text"}, {"excludes", Json::array()}};
  for (const std::string_view each : excluded)
    if (!each.empty())
      text["excludes"].push_back(each);
  if (maxTokens)
    text["max_tokens"] = *maxTokens;
  return text;
}

Json value(Json schema, std::string_view style) {
  return {{"type", "json_schema"},
          {"json_schema", std::move(schema)},
          {"style", style},
          {"max_whitespace_cnt", MostSpaces}};
}

std::string document(const Json &format) {
  return text::compactJson({{"type", "structural_tag"}, {"format", format}});
}

void check(const Json &format) { convert(format); }

void checkJsonPattern(const std::string &pattern) {
  // Where XGrammar cannot make an automaton that leaves out quotes, it takes the bare pattern.
  const std::string rules = convert(value({{"type", "string"}, {"pattern", pattern}})).ToString();
  if (rules.find("json_string=true") == std::string::npos)
    fail("it is too large, or needs a character that JSON escapes");
}

} // namespace mlxcel::constraint::format
