#pragma once

#include "runtime/constraint/Matcher.h"
#include "runtime/engine/Request.h"
#include "runtime/engine/TokenFilter.h"

namespace mlxcel::engine {

/// Keeps a reply to its request's grammar and least length.
class ReplyFilter final : public TokenFilter {
public:
  static bool isNeeded(const Request &request) { return request.grammar || request.minTokens > 0; }

  /// `endings` are the tokens that end the reply.
  ReplyFilter(const Request &request, std::vector<int32_t> endings, int vocabulary);

  TokenMask maskAfter(int position, int32_t token) noexcept override;
  /// Why the row at this position could draw nothing, if the grammar is the cause.
  std::string failureAt(int position) const { return position == failed ? failure : ""; }

private:
  TokenMask maskOfGrammar(int replied, int32_t token);
  void ruleOutEndings(TokenMask &mask) const;

  int promptLength, minTokens, vocabulary;
  std::vector<int32_t> endings;
  std::optional<constraint::Matcher> matcher;
  int failed = -1;
  std::string failure;
};

} // namespace mlxcel::engine
