#include "runtime/engine/Request.h"

namespace mlxcel::engine {

const char *finishReasonName(FinishReason reason) {
  constexpr const char *Names[] = {"stop", "length", "cancelled", "error"};
  return Names[int(reason)];
}

PromptTooLong::PromptTooLong(size_t tokens, int context)
    : Error(fmt::format("the prompt has {} tokens, but the maximum context length is {} tokens",
                        tokens, context)),
      tokens(tokens), context(context) {}

OutOfPages::OutOfPages(int length)
    : Error(fmt::format(
          "there is no memory left for the KV cache after {} tokens: did another program take it?",
          length)) {}

BrokenLogits::BrokenLogits(int position)
    : Error(fmt::format("the logits after position {} hold a NaN, or nothing finite: the "
                        "checkpoint may be damaged",
                        position)) {}

} // namespace mlxcel::engine
