// What the engine promises of every model on every back end, as checks that take any engine.
#pragma once

#include "runtime/engine/Scheduler.h"
#include "runtime/engine/drafting/Drafter.h"

#include <gmock/gmock.h>

#include <random>

namespace mlxcel::engine {

using Tokens = std::vector<int32_t>;

/// Of ids from 1 to 30.
inline Tokens randomTokens(int count, unsigned seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (int32_t &token : tokens)
    token = 1 + int(random() % 30);
  return tokens;
}

inline Tokens operator+(Tokens first, const Tokens &second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Request requestOf(Tokens prompt, int maxTokens, Sampler sampler = {}) {
  return {.prompt = {std::move(prompt)},
          .sampler = std::move(sampler),
          .maxTokens = maxTokens,
          .ignoreEos = true};
}

inline Sampler seeded(uint64_t seed) {
  return {.temperature = 1, .repetitionPenalty = 1.1F, .frequencyPenalty = 0.1F, .seed = seed};
}

/// The one that agrees with it longest.
inline const Tokens &textOf(const DraftContext &context, const std::vector<Tokens> &texts) {
  return *std::ranges::max_element(texts, {}, [&](const Tokens &known) {
    return std::ranges::mismatch(known, context.tokens).in1 - known.begin();
  });
}

/// Knows the texts. Round r gets `rights[r % size]` tokens right, or makes no guess at all at -1.
class ScriptedDrafter : public SerialDrafter {
public:
  ScriptedDrafter(std::vector<Tokens> texts, std::vector<int> rights)
      : texts(std::move(texts)), rights(std::move(rights)) {}

  Drafts guess(const DraftContext &context, int count) override {
    const Tokens &text = textOf(context, texts);
    const int right = rights[round++ % rights.size()];
    Drafts drafts;
    for (int index = 0; index < count && right >= 0; ++index) {
      const int32_t next = text.at(context.tokens.size() + index);
      drafts.push_back(index == right ? (next + 1) % 30 : next);
    }
    return drafts;
  }

private:
  std::vector<Tokens> texts;
  std::vector<int> rights;
  size_t round = 0;
};

/// A reply, with figures that change if any bit of the likeliest logits does.
struct Trace {
  Completion completion;
  std::vector<float> logprobs;

  Listener listener() {
    return {.onToken =
                [this](const TokenEvent &event) {
                  if (event.logprobs)
                    for (const TokenLogprob &each : event.logprobs->top)
                      logprobs.push_back(each.logprob);
                },
            .onFinish = [this](const Completion &done) { completion = done; }};
  }
};

inline Request traced(Request request) {
  request.logprobs = true;
  request.topLogprobs = 20;
  return request;
}

inline Trace trace(Scheduler &scheduler, const Request &request) {
  Trace result;
  scheduler.complete(request, result.listener());
  return result;
}

inline Trace traceCold(Engine &engine, const text::Tokenizer &tokenizer, const Request &request) {
  Scheduler scheduler(engine, tokenizer, {.prefixes = {.enabled = false}});
  return trace(scheduler, request);
}

inline void expectSame(const Trace &got, const Trace &expected) {
  EXPECT_EQ(got.completion.tokens, expected.completion.tokens);
  EXPECT_TRUE(got.logprobs == expected.logprobs) << "the logits differ";
}

/// Each accept count from 0 to 7, followed now by a plain step and now by another round.
inline void expectDraftsChangeNothing(Engine &engine, const text::Tokenizer &tokenizer,
                                      const Request &request) {
  const Trace plain = traceCold(engine, tokenizer, traced(request));
  ScriptedDrafter drafter({request.prompt.tokens + plain.completion.tokens},
                          {0, -1, 1, -1, 2, -1, 3, -1, 4, -1, 5, -1, 6, -1, 7, -1, 7, 0, 3, 0, 0});
  Scheduler scheduler(
      engine, tokenizer,
      {.prefixes = {.enabled = false}, .drafter = &drafter, .adaptiveDrafts = false});
  const Trace drafted = trace(scheduler, traced(request));
  expectSame(drafted, plain);
  EXPECT_GE(drafted.completion.draftsAccepted, 28);
  EXPECT_GT(drafted.completion.draftsProposed, drafted.completion.draftsAccepted);
}

/// Requests of different lengths, so that every batch size from 8 to 1 occurs.
inline void expectBatchesChangeNothing(Engine &engine, const text::Tokenizer &tokenizer,
                                       bool withLogits) {
  std::vector<Request> requests;
  std::vector<Trace> alone, together(10);
  for (int index = 0; index < int(together.size()); ++index) {
    const Request request = requestOf(randomTokens(1 + 7 * index, index), 9 + index,
                                      index % 2 ? seeded(index) : Sampler());
    requests.push_back(withLogits ? traced(request) : request);
    alone.push_back(traceCold(engine, tokenizer, requests.back()));
  }
  Scheduler scheduler(engine, tokenizer, {.prefixes = {.enabled = false}});
  for (size_t index = 0; index < requests.size(); ++index)
    scheduler.submit(requests[index], together[index].listener());
  scheduler.drain();
  for (size_t index = 0; index < requests.size(); ++index)
    expectSame(together[index], alone[index]);
}

/// Each sequence is at its own point of the script. They end one by one, which leaves more rows to
/// the others.
void expectDraftedBatchesChangeNothing(Engine &engine, const text::Tokenizer &tokenizer,
                                       const auto &makeDrafter) {
  std::vector<Request> requests;
  std::vector<Tokens> texts;
  std::vector<Trace> alone, together(engine.slots());
  for (int index = 0; index < engine.slots(); ++index) {
    requests.push_back(traced(requestOf(randomTokens(2 + index, index), 12 + index,
                                        index % 2 ? seeded(index) : Sampler())));
    alone.push_back(traceCold(engine, tokenizer, requests.back()));
    texts.push_back(requests.back().prompt.tokens + alone.back().completion.tokens);
  }
  auto drafter = makeDrafter(texts);
  Scheduler scheduler(
      engine, tokenizer,
      {.prefixes = {.enabled = false}, .drafter = &drafter, .adaptiveDrafts = false});
  for (size_t index = 0; index < requests.size(); ++index)
    scheduler.submit(requests[index], together[index].listener());
  scheduler.drain();
  for (size_t index = 0; index < requests.size(); ++index) {
    expectSame(together[index], alone[index]);
    EXPECT_GT(together[index].completion.draftsProposed, 0) << index;
  }
  EXPECT_GT(together[0].completion.draftsAccepted + together[1].completion.draftsAccepted, 0);
}

inline void expectDraftedBatchesChangeNothing(Engine &engine, const text::Tokenizer &tokenizer) {
  expectDraftedBatchesChangeNothing(engine, tokenizer, [](std::vector<Tokens> texts) {
    return ScriptedDrafter(std::move(texts), {1, 0, 7, -1, 2, 3, 7});
  });
}

/// A tail of each length arrives while another sequence decodes. Needs two slots.
inline void expectTailsChangeNothing(Engine &engine, const text::Tokenizer &tokenizer) {
  const int longest = engine.plan().tailRows;
  ASSERT_GT(longest, 1);
  const Request running = traced(requestOf({31}, longest + 2, seeded(1)));
  const auto arrival = [](int length) {
    return traced(requestOf(randomTokens(length, length), 1, seeded(length)));
  };

  Scheduler scheduler(engine, tokenizer, {.prefixes = {.enabled = false}});
  Trace beside;
  std::vector<Trace> tails(longest + 1);
  Listener listener = beside.listener();
  listener.onToken = [&, length = 1, record = listener.onToken](const TokenEvent &event) mutable {
    record(event);
    if (++length <= longest)
      scheduler.submit(arrival(length), tails[length].listener());
  };
  scheduler.complete(running, listener);
  expectSame(beside, traceCold(engine, tokenizer, running));
  for (int length = 2; length <= longest; ++length)
    expectSame(tails[length], traceCold(engine, tokenizer, arrival(length)));
}

/// Prompts of a short piece, with a tail or without, arrive beside a running reply. Asking for
/// their scores too makes them run apart from the step.
inline void expectJoiningChangesNothing(Engine &engine, const text::Tokenizer &tokenizer) {
  const Prompt prompts[] = {{randomTokens(18, 1)},
                            {randomTokens(41, 2), {36}},
                            {randomTokens(62, 3)},
                            {randomTokens(75, 4), {70}}};
  const Request running = traced(requestOf({31}, 12, seeded(1)));
  const auto arrival = [&](size_t index) {
    Request request = traced(requestOf({}, 3, seeded(index)));
    request.prompt = prompts[index];
    return request;
  };

  Scheduler scheduler(engine, tokenizer, {.prefixes = {.enabled = false}});
  Trace beside;
  std::vector<Trace> joined(std::size(prompts));
  Listener listener = beside.listener();
  listener.onToken = [&, index = size_t(0),
                      record = listener.onToken](const TokenEvent &event) mutable {
    record(event);
    if (index < joined.size())
      scheduler.submit(arrival(index), joined[index].listener());
    ++index;
  };
  scheduler.complete(running, listener);
  expectSame(beside, traceCold(engine, tokenizer, running));
  for (size_t index = 0; index < joined.size(); ++index) {
    Request apart = arrival(index);
    apart.scoreFrom = int(apart.prompt.tokens.size());
    expectSame(joined[index], traceCold(engine, tokenizer, apart));
  }
}

/// A chat whose template, like a reasoning model's, does not keep a reply as it was generated.
struct Conversation {
  explicit Conversation(unsigned seed, int messageLength = 70) : seed(seed), length(messageLength) {
    add(randomTokens(length, 0));
  }

  void add(const Tokens &message) {
    history.tokens = history.tokens + message;
    history.boundaries.push_back(int(history.tokens.size()));
  }

  /// Adds the last reply and a new message.
  Request nextTurn(int maxTokens = 12) {
    if (history.boundaries.size() > 1)
      add(Tokens{1, 2} + randomTokens(ReplyLength - 2, ++seed));
    add(randomTokens(length, ++seed));
    Request request = traced(requestOf(history.tokens + Tokens{1, 2, 31, 32}, maxTokens));
    request.prompt.boundaries = history.boundaries;
    return request;
  }

  static constexpr int ReplyLength = 9;
  unsigned seed;
  int length;
  Prompt history;
};

/// Needs MLXCEL_SDPA_DETERMINISTIC=1. Two chats take turns, and their requests are repeated.
inline void expectReuseChangesNothing(Engine &engine, const text::Tokenizer &tokenizer, int turns) {
  std::vector<Request> requests;
  Conversation first(100), second(200);
  for (int turn = 0; turn < turns; ++turn) {
    requests.push_back(first.nextTurn(4));
    requests.push_back(second.nextTurn(4));
  }
  requests.push_back(requests.back());
  requests.push_back(requests.front());

  std::vector<Trace> cold;
  cold.reserve(requests.size());
  for (const Request &request : requests)
    cold.push_back(traceCold(engine, tokenizer, request));
  Scheduler scheduler(engine, tokenizer);
  for (size_t index = 0; index < requests.size(); ++index) {
    const Trace warm = trace(scheduler, requests[index]);
    expectSame(warm, cold[index]);
    EXPECT_GE(warm.completion.cachedTokens, index == 0 ? 0 : index == 1 ? 70 : 140) << index;
  }
}

/// Needs MLXCEL_SDPA_DETERMINISTIC=1. Conversations that open with one system message arrive
/// together. Gives the most pages that they held at once.
inline int expectSystemMessageIsShared(Engine &engine, const text::Tokenizer &tokenizer, int count,
                                       int systemLength, int replyLength) {
  std::vector<Request> requests;
  std::vector<Trace> alone, together(count);
  for (int index = 0; index < count; ++index) {
    const Tokens question = Tokens{1 + index % 30, 1 + index / 30} + randomTokens(18, index + 1);
    requests.push_back(traced(requestOf(randomTokens(systemLength, 0) + question + Tokens{1, 2},
                                        replyLength, seeded(index))));
    requests.back().prompt.boundaries = {systemLength, systemLength + 20};
    alone.push_back(traceCold(engine, tokenizer, requests.back()));
  }

  Scheduler scheduler(engine, tokenizer);
  int mostHeld = 0, computed = 0;
  for (int index = 0; index < count; ++index) {
    Listener listener = together[index].listener();
    listener.isCancelled = [&] {
      mostHeld = std::max(mostHeld, engine.pagePool().use().held);
      return false;
    };
    scheduler.submit(requests[index], listener);
  }
  scheduler.drain();
  for (int index = 0; index < count; ++index) {
    expectSame(together[index], alone[index]);
    computed += together[index].completion.promptTokens - together[index].completion.cachedTokens;
  }
  EXPECT_EQ(computed, systemLength + count * 22);
  return mostHeld;
}

/// A stop under lookahead leaves a surplus step. Going on from there equals never having stopped.
inline void expectLookaheadIsUndone(Engine &engine) {
  const auto run = [&](bool lookAhead) {
    const Sequence sequence = engine.open();
    Tokens tokens{3};
    const auto step = [&](bool ahead) {
      const StepInput input{sequence, std::span(tokens).last(1)};
      tokens.push_back(engine.step({&input, 1}, ahead)[0]);
    };
    for (int round = 0; round < 4; ++round) {
      for (int count = 0; count <= round; ++count)
        step(lookAhead);
      tokens.push_back((tokens.back() + 1) % 30);
      if (round % 2)
        engine.prefill(sequence, {engine.length(sequence), std::span(tokens).last(2)});
    }
    step(false);
    const std::span logits = engine.logits(0);
    engine.close(sequence);
    return std::pair(tokens, std::vector(logits.begin(), logits.end()));
  };
  EXPECT_EQ(run(true), run(false));
}

} // namespace mlxcel::engine
