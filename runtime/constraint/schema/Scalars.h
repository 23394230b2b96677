// `simplifySchema` for strings and numbers. Null stands for a schema that no value satisfies.
#pragma once

#include "runtime/constraint/schema/Conjunction.h"
#include "runtime/constraint/schema/Simplify.h"

namespace mlxcel::constraint {

Json simplifyString(const Conjunction &schema, const SchemaOptions &options);
Json simplifyNumber(const Conjunction &schema, type::Set types, const SchemaOptions &options);

/// For a whole string, in XGrammar's spelling. Nothing if it had to be omitted.
std::optional<std::string> usablePattern(std::string_view pattern, const Located &where,
                                         const SchemaOptions &options);

void omitOrRefuse(const SchemaOptions &options, const Located &where, std::string_view problem);

} // namespace mlxcel::constraint
