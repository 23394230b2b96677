// What the engine promises of trees of drafts, as checks that take any engine.
#pragma once

#include "tests/engine/Promises.h"

namespace mlxcel::engine {

/// The parent of each of a tree's drafts, depth first. It branches at every depth.
inline std::vector<int> randomTree(int drafts) {
  std::mt19937 random(drafts);
  std::vector<int> parents = {-1};
  while (std::ssize(parents) < drafts) {
    int parent = int(parents.size()) - 1;
    while (parent >= 0 && random() % 5 < 2)
      parent = parents[parent];
    parents.push_back(parent);
  }
  parents.back() = -1;
  return parents;
}

/// Knows the texts, and always offers one tree. Its guesses make each of the tree's paths right in
/// turn, and then none.
class ScriptedTrees : public Drafter {
public:
  ScriptedTrees(std::vector<Tokens> texts, int drafts)
      : texts(std::move(texts)), parents(randomTree(drafts)) {}

  bool branches() const override { return true; }
  std::vector<Guess> propose(std::span<const DraftRequest> requests) override {
    std::vector<Guess> guesses;
    for (const DraftRequest &request : requests)
      guesses.push_back(guess(request.context));
    return guesses;
  }

  /// The drafts that are accepted until each path has had its turn.
  int rightDrafts() const {
    int total = 0;
    for (int node = 0; node < std::ssize(parents); ++node)
      total += depthOf(node);
    return total;
  }
  int rounds() const { return int(parents.size()) + 1; }

private:
  int depthOf(int node) const { return node < 0 ? 0 : 1 + depthOf(parents[node]); }

  Guess guess(const DraftContext &context) {
    const Tokens &text = textOf(context, texts);
    std::vector<bool> isRight(parents.size());
    for (int node = turn++ % rounds() - 1; node >= 0; node = parents[node])
      isRight[node] = true;
    Guess made;
    for (int node = 0; node < std::ssize(parents); ++node) {
      const int32_t right = text[std::min(context.tokens.size() + depthOf(node), text.size()) - 1];
      const auto elders = int(std::count(parents.begin(), parents.begin() + node, parents[node]));
      made.nodes.push_back({isRight[node] ? right : (right + 1 + elders) % 30, parents[node],
                            0.9F - 0.01F * float(elders), Guess::Source::RunnerUp});
    }
    return made;
  }

  std::vector<Tokens> texts;
  std::vector<int> parents;
  int turn = 0;
};

/// Every path of a tree of so many drafts is accepted once. It sets the request's length.
inline void expectTreesChangeNothing(Engine &engine, const text::Tokenizer &tokenizer,
                                     Request request, int drafts) {
  const ScriptedTrees script({}, drafts);
  request.maxTokens = 1 + script.rightDrafts() + script.rounds() + drafts;
  const Trace plain = traceCold(engine, tokenizer, traced(request));
  ScriptedTrees drafter({request.prompt.tokens + plain.completion.tokens}, drafts);
  Scheduler scheduler(engine, tokenizer, {{.enabled = false}, &drafter, drafts, false});
  const Trace drafted = trace(scheduler, traced(request));
  expectSame(drafted, plain);
  EXPECT_GE(drafted.completion.draftsAccepted, script.rightDrafts());
}

/// In all the engine's slots at once.
inline void expectBatchesOfTreesChangeNothing(Engine &engine, const text::Tokenizer &tokenizer) {
  expectDraftedBatchesChangeNothing(engine, tokenizer, [](std::vector<Tokens> texts) {
    return ScriptedTrees(std::move(texts), 6);
  });
}

} // namespace mlxcel::engine
