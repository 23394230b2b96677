#pragma once

#include "runtime/engine/Engine.h"
#include "runtime/engine/ReplyFilter.h"
#include "runtime/engine/Stopwatch.h"
#include "runtime/text/TextStream.h"

namespace mlxcel::engine {

/// One request from the queue to its end: what it has produced, and whether it is done.
class Generation {
public:
  /// Fails on a request that `engine` cannot run.
  Generation(Request request, Listener listener, const Engine &engine,
             const text::Tokenizer &tokenizer);
  Generation(const Generation &) = delete;
  Generation &operator=(const Generation &) = delete;

  const Request request;
  const PrefillPlan prefillPlan;

  void leaveQueue() { result.queueSeconds = clock.lap(); }
  void start(Sequence opened, int cachedTokens);
  std::optional<Sequence> sequence() const { return slot; }
  int cachedTokens() const { return result.cachedTokens; }
  /// Where the decode step takes the prompt over from prefill.
  int tailStart() const { return prefillPlan.tailStart(cachedTokens()); }
  /// The prompt, then the reply so far. The engine has yet to read the last.
  std::span<const int32_t> tokens() const { return all; }
  /// The rows of its next step: `knownRows` of a tail, the newest token, and then any drafts.
  StepInput input(std::span<const int32_t> rows, int knownRows = 0,
                  std::span<const int> parents = {}) {
    return {*slot,
            rows,
            filter ? &*filter : nullptr,
            request.logprobs ? std::optional(request.topLogprobs) : std::nullopt,
            knownRows,
            parents};
  }
  bool hasReplied() const { return !result.tokens.empty(); }
  /// How many more tokens the request and the context allow.
  int tokensLeft() const { return mostTokens - int(result.tokens.size()); }

  /// Whether the request asks for the logits after the prompt's token at `position`.
  bool scores(int position) const {
    return request.scoreFrom && position + 1 >= *request.scoreFrom;
  }
  /// Takes the logits after the prompt's token at `position`.
  void scorePrompt(int position, std::span<const float> logits);
  void finishPrefill();
  /// Takes a sampled token. `logprobs` count only if the request asks for them.
  void accept(int32_t token, const TokenLogprobs &logprobs);
  /// Of a step in which some sequence had drafts.
  void countRound(int proposed, int accepted, double seconds);

  void pollCancellation();
  void end(FinishReason reason, std::string error = {});
  bool isDone() const { return done; }
  bool hasFailed() const { return done && result.reason == FinishReason::Error; }
  /// Tells the listener how it ended.
  void report();

private:
  bool endsReply(int32_t token) const;
  std::optional<FinishReason> finishAfter(int32_t token) const;

  Listener listener;
  std::vector<int32_t> endings;
  std::span<const int32_t> ownEndings; // The model's.
  std::optional<ReplyFilter> filter;
  text::TextStream stream;
  std::vector<int32_t> all;
  int mostTokens;
  std::optional<Sequence> slot;
  std::vector<TokenLogprobs> promptScores;
  Completion result;
  bool done = false;
  Stopwatch clock;
};

} // namespace mlxcel::engine
