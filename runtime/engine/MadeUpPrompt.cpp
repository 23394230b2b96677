#include "runtime/engine/MadeUpPrompt.h"

#include <random>

namespace mlxcel::engine {

Prompt madeUpPrompt(int tokens, int vocabulary, int seed) {
  std::mt19937 random(seed);
  Prompt prompt{std::vector<int32_t>(tokens)};
  for (int32_t &token : prompt.tokens)
    token = int32_t(random() % vocabulary);
  return prompt;
}

void prefillMadeUpPrompt(Engine &engine, Sequence sequence, int length) {
  const Prompt prompt = madeUpPrompt(length + 1, engine.vocabulary());
  const PrefillPlan pieces = engine.planPrefill(prompt);
  while (engine.length(sequence) < length)
    engine.prefill(sequence, pieces.pieceAt(engine.length(sequence)));
}

} // namespace mlxcel::engine
