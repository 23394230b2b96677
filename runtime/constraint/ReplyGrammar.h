#pragma once

#include "runtime/constraint/Constraint.h"
#include "runtime/text/ReplyFormat.h"

namespace mlxcel::constraint {

/// The format of a whole reply: its thought, then its answer or its calls. Null if any reply will
/// do. `reply` learns which parts follow it, and `omissions` what it could not enforce of tools
/// that the request does not force.
Json replyGrammar(const Constraint &constraint, text::ReplyFormat &reply,
                  std::vector<std::string> &omissions);

} // namespace mlxcel::constraint
