#pragma once

#include "runtime/support/Json.h"
#include "runtime/text/ReplyFormat.h"

namespace mlxcel::constraint {

/// The format of a call's lines of arguments, exactly as the templates write them, for a
/// schema that `simplifySchema` gave. XGrammar's own lets white space around a value, so that no
/// reader could tell where a string starts.
Json xmlArguments(const Json &schema, const text::ArgumentLines &lines);

} // namespace mlxcel::constraint
