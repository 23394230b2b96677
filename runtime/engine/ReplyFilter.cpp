#include "runtime/engine/ReplyFilter.h"

#include "kernels/common/Sampling.h"

#include <algorithm>

namespace mlxcel::engine {
namespace {

bool allowsAny(const TokenMask &mask) { return std::ranges::any_of(mask, std::identity()); }

} // namespace

ReplyFilter::ReplyFilter(const Request &request, std::vector<int32_t> endings, int vocabulary)
    : promptLength(int(request.prompt.tokens.size())), minTokens(request.minTokens),
      vocabulary(vocabulary), endings(std::move(endings)) {
  if (request.grammar)
    matcher.emplace(*request.grammar);
}

TokenMask ReplyFilter::maskAfter(int position, int32_t token) noexcept {
  const int replied = position + 1 - promptLength;
  try {
    TokenMask mask = matcher ? maskOfGrammar(replied, token) : TokenMask();
    if (replied < minTokens)
      ruleOutEndings(mask);
    return mask;
  } catch (const std::exception &error) {
    failed = position;
    failure = error.what();
    return TokenMask(kernels::maskWords(vocabulary));
  }
}

/// What follows a wrong draft, or the end, is never kept, and so may be anything.
TokenMask ReplyFilter::maskOfGrammar(int replied, int32_t token) {
  if (replied > matcher->length() + 1)
    return {};
  matcher->rewind(std::max(replied - 1, 0));
  if (replied > 0 && (!matcher->accept(token) || matcher->hasEnded()))
    return {};
  TokenMask mask = matcher->allowed();
  if (!allowsAny(mask))
    fail("no token of this model continues the grammar");
  return mask;
}

/// Unless the grammar leaves nothing else.
void ReplyFilter::ruleOutEndings(TokenMask &mask) const {
  TokenMask others = mask.empty() ? TokenMask(kernels::maskWords(vocabulary), ~0U) : mask;
  for (const int32_t token : endings)
    if (token >= 0 && token < vocabulary)
      others[token / 32] &= ~(1U << token % 32);
  if (allowsAny(others))
    mask = std::move(others);
}

} // namespace mlxcel::engine
