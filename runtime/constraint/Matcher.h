#pragma once

#include "runtime/constraint/Grammar.h"

#include <cstdint>
#include <vector>

namespace xgrammar {
class GrammarMatcher;
} // namespace xgrammar

namespace mlxcel::constraint {

/// Follows one reply through its grammar.
class Matcher {
public:
  explicit Matcher(const Grammar &grammar);
  ~Matcher();

  /// How many tokens it has accepted.
  int length() const { return accepted; }
  /// False, and no change, if the grammar does not allow the token here.
  bool accept(int32_t token);
  /// Forgets all but the first `length` tokens.
  void rewind(int length);
  /// Whether the last token was one that ends a reply.
  bool hasEnded() const;
  /// A bit for each token that may come next.
  std::vector<uint32_t> allowed();

private:
  std::unique_ptr<xgrammar::GrammarMatcher> matcher;
  int vocabulary;
  int accepted = 0;
};

} // namespace mlxcel::constraint
