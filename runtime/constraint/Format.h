// XGrammar's "structural tags": a grammar as JSON, in which schemas, patterns and free text nest.
#pragma once

#include "runtime/support/Json.h"

#include <nlohmann/json.hpp>

#include <optional>

namespace mlxcel::constraint::format {

using List = std::vector<Json>;

Json literal(std::string_view text);
Json regex(std::string_view pattern);
Json sequence(List parts);
Json choice(List options);
Json optional(Json content);
Json repeated(Json content); // Any number of times.
Json between(std::string_view begin, Json content, std::string_view end);
/// Any text without these strings. After `maxTokens` only what follows it is allowed.
Json freeText(const std::vector<std::string_view> &excluded, std::optional<int> maxTokens = {});
/// A value of a schema that `simplifySchema` gave, in a `text::valueStyle`.
Json value(Json schema, std::string_view style = "json");

/// The text that XGrammar reads.
std::string document(const Json &format);
/// Fails if XGrammar refuses the format, or would leave a part of it out.
void check(const Json &format);
/// The same for a pattern of JSON strings.
void checkJsonPattern(const std::string &pattern);

} // namespace mlxcel::constraint::format
