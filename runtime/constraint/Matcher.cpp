#include "runtime/constraint/Matcher.h"

#include "runtime/support/Error.h"

#include <xgrammar/matcher.h>

namespace mlxcel::constraint {

Matcher::Matcher(const Grammar &grammar)
    : matcher(std::make_unique<xgrammar::GrammarMatcher>(*grammar.compiled)),
      vocabulary(grammar.compiled->GetTokenizerInfo().GetVocabSize()) {
  if (!grammar.written.empty() && !matcher->AcceptString(grammar.written))
    fail("the final assistant message is not the start of a reply that the constraint allows");
}

Matcher::~Matcher() = default;

bool Matcher::accept(int32_t token) {
  const bool isAllowed = !hasEnded() && matcher->AcceptToken(token);
  accepted += isAllowed;
  return isAllowed;
}

void Matcher::rewind(int length) {
  if (length < accepted)
    matcher->Rollback(std::exchange(accepted, length) - length);
}

bool Matcher::hasEnded() const { return matcher->IsTerminated(); }

std::vector<uint32_t> Matcher::allowed() {
  int64_t words = xgrammar::GetBitmaskSize(vocabulary);
  std::vector<uint32_t> mask(words);
  DLTensor tensor{.data = mask.data(),
                  .device = {kDLCPU, 0},
                  .ndim = 1,
                  .dtype = xgrammar::GetBitmaskDLType(),
                  .shape = &words,
                  .strides = nullptr,
                  .byte_offset = 0};
  matcher->FillNextTokenBitmask(&tensor);
  return mask;
}

} // namespace mlxcel::constraint
