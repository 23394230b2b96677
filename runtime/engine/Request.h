// What a client asks of the scheduler, and what it gets back.
#pragma once

#include "runtime/engine/Logprobs.h"
#include "runtime/engine/PrefillPlan.h"
#include "runtime/engine/Sampler.h"
#include "runtime/support/Error.h"

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>

namespace mlxcel::constraint {
class Grammar;
} // namespace mlxcel::constraint

namespace mlxcel::engine {

struct Request {
  Prompt prompt;
  Sampler sampler;
  bool hasChosenSeed = false; // Otherwise each reply that is made from it should draw its own.
  /// The context bounds it too. With 0 the prompt is only read, or scored.
  int maxTokens = std::numeric_limits<int>::max();
  /// Until the reply has this many, no token that would end it is drawn.
  int minTokens = 0;
  std::vector<std::string> stops;
  std::vector<int32_t> stopTokens; // They end the reply as the model's own do.
  bool ignoreEos = false;          // A reply that has completed its grammar ends even so.
  std::shared_ptr<const constraint::Grammar> grammar;
  /// The most tokens of a thought, or -1. It is for `constrain`, which makes it part of `grammar`.
  int reasoningBudget = -1;

  /// Gives each new token's log-probability.
  bool logprobs = false;
  /// Gives those of the prompt's tokens from this index on. At least 1.
  std::optional<int> scoreFrom;
  /// How many of the likeliest tokens come with each log-probability.
  int topLogprobs = 0;
  /// Requests of one group, such as a client's choices, share one client's part of the slots. With
  /// 0 it stands alone.
  uint64_t group = 0;
  /// More of its group follow, though they may not have been submitted yet.
  bool isFollowed = false;
};

enum class FinishReason : uint8_t { Stop, Length, Cancelled, Error };

/// "stop", "length", "cancelled" or "error".
const char *finishReasonName(FinishReason reason);

struct TokenEvent {
  int32_t token = 0;
  /// The text that this token makes final: whole characters, and no part of a stop string.
  std::string text;
  std::optional<TokenLogprobs> logprobs;
};

struct Completion {
  FinishReason reason = FinishReason::Length;
  std::string error;
  std::string stopString;      // The one that ended the reply, if one did.
  std::vector<int32_t> tokens; // With the one that stopped the reply.
  std::string text;            // The events' text, joined.
  int promptTokens = 0;
  int cachedTokens = 0; // Of the prompt's, those that were not computed again.
  int draftsProposed = 0;
  int draftsAccepted = 0;
  double queueSeconds = 0;
  double promptSeconds = 0; // From leaving the queue to the first token.
  double decodeSeconds = 0; // From the first token to the last.
  bool isWhole = false;     // The model ended it, and not one of the request's stops or limits.
};

/// Each is optional, is called on the thread that runs the scheduler, and should return quickly.
struct Listener {
  /// Asked before each step and prefill piece, and while the request waits.
  std::function<bool()> isCancelled;
  /// Once, before any token, for a request with `scoreFrom`.
  std::function<void(const std::vector<TokenLogprobs> &)> onPromptScored;
  std::function<void(const TokenEvent &)> onToken;
  /// Exactly once, and last.
  std::function<void(const Completion &)> onFinish;
  /// After each round of drafting that it was part of, with the time to draft and verify.
  std::function<void(double seconds)> onRound;
};

class PromptTooLong : public Error {
public:
  PromptTooLong(size_t tokens, int context);

  size_t tokens;
  int context;
};

class OutOfPages : public Error {
public:
  explicit OutOfPages(int length);
};

class BrokenLogits : public Error {
public:
  explicit BrokenLogits(int position);
};

} // namespace mlxcel::engine
