// The made-up requests that `bench` and `profile` time.
#pragma once

#include "runtime/engine/Model.h"

namespace mlxcel {

struct Workload {
  int promptTokens = 0;
  int newTokens = 0; // The first comes with the prompt, and the others are timed as decoding.
  int batch = 1;
  /// Makes each draft right with this chance, if those before it are.
  std::optional<double> replayedAcceptance;

  /// Slots for the batch and, unless one was given, a context that just holds the requests.
  engine::LoadOptions fit(engine::LoadOptions options) const;
  /// The position halfway through decoding.
  int depth() const { return promptTokens + newTokens / 2; }
  int decodedTokens() const { return batch * (newTokens - 1); }
};

struct WorkloadTimes {
  double prefillSeconds = 0; // Until every sequence has its first token.
  double decodeSeconds = 0;  // From then, for `decodedTokens`.
  int draftsProposed = 0, draftsAccepted = 0;
  double roundSeconds = 0; // The median time to draft and verify once. 0 if nothing was drafted.
  std::optional<double> expertHitRate; // With an expert cache, while decoding.
};

/// Greedy, with every token read by the host and no prefix reused.
WorkloadTimes runWorkload(engine::Model &model, const Workload &workload);

} // namespace mlxcel
