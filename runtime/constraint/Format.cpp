#include "runtime/constraint/Format.h"

#include "runtime/constraint/Diagnostics.h"
#include "runtime/support/Error.h"
#include "runtime/text/JsonFields.h"

#include <xgrammar/grammar.h>

namespace mlxcel::constraint::format {
namespace {

/// Enough to indent. Without a bound, a small model may write white space for ever.
constexpr int MostSpaces = 20;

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

Json value(Json schema, bool isGemma) {
  return {{"type", "json_schema"},
          {"json_schema", std::move(schema)},
          {"style", isGemma ? "gemma" : "json"},
          {"max_whitespace_cnt", MostSpaces}};
}

std::string document(const Json &format) {
  return text::compactJson({{"type", "structural_tag"}, {"format", format}});
}

void check(const Json &format) {
  const Warnings warnings;
  const auto result = xgrammar::Grammar::FromStructuralTag(document(format));
  if (const auto *refusal = std::get_if<xgrammar::StructuralTagError>(&result))
    std::visit([](const auto &error) { throw Error(error.what()); }, *refusal);
  warnings.failIfAny();
}

} // namespace mlxcel::constraint::format
