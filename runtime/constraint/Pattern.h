#pragma once

#include <string>
#include <string_view>

namespace mlxcel::constraint {

/// A regular expression as XGrammar wants it written. Fails for one past the limits.
std::string spellPattern(std::string_view pattern);

/// A schema's `pattern` may match anywhere in a string, and XGrammar's must match all of it. One
/// that is anchored at one end is left open at the other. One with no anchor is taken whole, which
/// is what its writer nearly always means.
std::string wholeMatchPattern(std::string_view pattern);

/// Fails if a grammar's text is past the limits.
void checkGrammarSize(std::string_view grammar);

} // namespace mlxcel::constraint
