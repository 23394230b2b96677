#include "runtime/engine/drafting/ModelDrafter.h"

#include <algorithm>

namespace mlxcel::engine {

ModelDrafter::ModelDrafter(std::unique_ptr<Engine> small)
    : engine(std::move(small)), sequence(engine->open()) {}

/// Leaves the small model lacking at most `spareRows` of `tokens`.
void ModelDrafter::catchUp(std::span<const int32_t> tokens, int spareRows) {
  const std::vector<int32_t> &held = engine->transcript(sequence).tokens;
  const int shared = int(std::ranges::mismatch(held, tokens).in1 - held.begin());
  engine->rewind(sequence, engine->cursor(sequence).canRewind(engine->plan(), shared) ? shared : 0);
  while (int(tokens.size()) - engine->length(sequence) > spareRows) {
    const int first = engine->length(sequence);
    const int rows = std::min(engine->mostRows(Mode::Prefill), int(tokens.size()) - first);
    engine->prefill(sequence, {first, tokens.subspan(first, rows)});
  }
}

Drafts ModelDrafter::guess(const DraftContext &context, int count) {
  // Vocabularies may be padded to different sizes.
  if (std::ranges::max(context.tokens) >= engine->vocabulary())
    return {};
  const int stepRows =
      std::min(engine->mostRows(Mode::Decode), engine->plan().contract.sequenceRows);
  catchUp(context.tokens.first(context.tokens.size() - 1), stepRows - count);

  const int start = engine->length(sequence);
  std::vector<int32_t> rows(context.tokens.begin() + start, context.tokens.end());
  const auto known = std::ssize(rows);
  while (std::ssize(rows) - known < count && rows.back() != kernels::InvalidToken) {
    // Such state goes back within one step only, so each step runs all the drafts again.
    if (engine->plan().rewindsOneStepOnly)
      engine->rewind(sequence, start);
    const StepInput input{sequence, std::span(rows).subspan(engine->length(sequence) - start)};
    rows.push_back(engine->step({&input, 1}).back());
  }
  return {rows.begin() + known, rows.end()};
}

} // namespace mlxcel::engine
