#pragma once

#include "runtime/support/Json.h"
#include "runtime/text/ReplyFormat.h"

namespace mlxcel::constraint {

/// An argument is `beforeKey`, its key, `beforeValue`, its value, `afterValue`, `close` and a line
/// end.
struct ArgumentLines {
  std::string_view beforeKey, beforeValue, afterValue, close;
};

constexpr ArgumentLines ParameterLines{text::ParameterTags.open, ">\n", "\n",
                                       text::ParameterTags.close};
constexpr ArgumentLines KeyValueLines{text::KeyTags.open, "</arg_key>\n<arg_value>", "",
                                      text::ValueTags.close};

/// The format of a call's lines of arguments, exactly as the templates write them, for a
/// schema that `simplifySchema` gave. XGrammar's own lets white space around a value, so that no
/// reader could tell where a string starts.
Json xmlArguments(const Json &schema, const ArgumentLines &lines);

} // namespace mlxcel::constraint
