#pragma once

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/text/Tokenizer.h"
#include "tests/engine/ToyDevice.h"
#include "tests/engine/TreePromises.h"

namespace mlxcel::engine {

/// Id i reads as the letter 'A' + i.
inline std::unique_ptr<text::Tokenizer> letterTokenizer(int32_t eos) {
  const TemporaryFolder folder;
  std::string vocabulary;
  for (int id = 0; id < ToyVocabulary; ++id)
    vocabulary += fmt::format("{}\"\\u{:04x}\": {}", id ? "," : "", 'A' + id, id);
  publishFile(
      folder.path() / "tokenizer.json",
      R"({"pre_tokenizer": {"type": "ByteLevel"}, "model": {"type": "BPE", "merges": [], "vocab": {)" +
          vocabulary + "}}}");
  publishFile(folder.path() / "config.json", fmt::format(R"({{"eos_token_id": [{}]}})", eos));
  return std::make_unique<text::Tokenizer>(Checkpoint(folder.path()));
}

inline std::string lettersOf(std::span<const int32_t> tokens) {
  std::string text;
  for (const int32_t token : tokens)
    text += char('A' + token);
  return text;
}

/// An engine on the toy device. Unless told otherwise, all that leaves it stays in host memory.
struct Rig {
  explicit Rig(ToyState kind = ToyState::Recurrent, Capacity capacity = {2000, 1},
               const state::CacheLimits &cache = {.hostPageBytes = 1 << 30,
                                                  .hostSnapshotBytes = 1 << 30})
      : plan(toyPlan(kind)), engine(device, plan, {}, capacity, cache) {}

  Trace cold(const Request &request) { return traceCold(engine, *tokenizer, request); }

  ToyDevice device;
  Plan plan;
  Engine engine;
  std::unique_ptr<text::Tokenizer> tokenizer = letterTokenizer(ToyPoison);
};

/// What a fresh process gives.
inline Trace fresh(ToyState state, const Request &request) { return Rig(state).cold(request); }

inline std::ostream &operator<<(std::ostream &out, ToyState state) {
  return out << std::array{"Paged", "Ring", "Recurrent", "Contiguous"}[int(state)];
}

class EveryState : public testing::TestWithParam<ToyState> {};

} // namespace mlxcel::engine
