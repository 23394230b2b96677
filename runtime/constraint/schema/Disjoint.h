#pragma once

#include "runtime/constraint/schema/Conjunction.h"

namespace mlxcel::constraint {

/// Whether the values that we write for `written` surely all fail `other`. A grammar cannot count
/// the branches that a value fits, so it can follow a `oneOf` only if this holds between all.
bool alwaysFails(const Conjunction &written, const Conjunction &other);

/// Whether we write members that the schema does not name. We do if it names none, or asks for it.
bool writesOtherKeys(const Conjunction &object);

} // namespace mlxcel::constraint
