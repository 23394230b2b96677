#include "runtime/engine/Scheduler.h"

#include "runtime/engine/Decoder.h"
#include "runtime/engine/PrefixCache.h"

#include <algorithm>
#include <climits>
#include <condition_variable>
#include <mutex>

namespace mlxcel {

class Scheduler::Loop {
public:
  Loop(Engine &engine, const Tokenizer &tokenizer, const SchedulerOptions &options)
      : engine(engine), tokenizer(tokenizer), prefixes(engine, options.prefixes),
        decoder(engine, options) {}

  void submit(Request request, Listener listener) {
    Generations one;
    one.emplace_back(std::move(request), std::move(listener), engine, tokenizer);
    const std::lock_guard lock(mutex);
    if (stopped)
      fail("the engine is shutting down");
    arrived.splice(arrived.end(), one);
    ++counts.waiting;
    wakeUp.notify_one();
  }

  SchedulerLoad load() const {
    const std::lock_guard lock(mutex);
    return counts;
  }

  void stop() {
    const std::lock_guard lock(mutex);
    stopped = true;
    wakeUp.notify_one();
  }

  /// False once stopped with nothing left to report.
  bool waitForWork() {
    std::unique_lock lock(mutex);
    wakeUp.wait(lock, [&] { return stopped || !arrived.empty(); });
    return !arrived.empty();
  }

  void drain() {
    try {
      while (takeArrivals())
        advance();
      // A stop may have left a surplus step, and a fault in it should not go unseen.
      engine.executor();
    } catch (const std::exception &error) {
      abandon(error.what());
      throw;
    } catch (...) {
      abandon("the run was interrupted");
      throw;
    }
  }

private:
  using Generations = std::list<Generation>;

  /// Whether any request is left.
  bool takeArrivals() {
    const std::lock_guard lock(mutex);
    waiting.splice(waiting.end(), arrived);
    if (stopped)
      endAll(FinishReason::Cancelled);
    return !waiting.empty() || !running.empty();
  }

  void endAll(FinishReason reason, const std::string &error = {}) {
    for (Generations *generations : {&running, &waiting})
      for (Generation &generation : *generations)
        generation.end(reason, error);
  }

  void abandon(const std::string &error) {
    takeArrivals();
    endAll(FinishReason::Error, error);
    retire();
  }

  void advance() {
    for (Generations *generations : {&running, &waiting})
      for (Generation &generation : *generations)
        generation.pollCancellation();
    retire();
    while (!waiting.empty() && int(running.size()) < engine.mostRows(Mode::Decode) &&
           prefixes.canAcquire())
      admit();
    if (running.empty() && !waiting.empty())
      fail("all {} sequences are in use outside the scheduler", engine.slots());

    prefillOnePiece();
    decode();
    retire();
  }

  void admit() {
    running.splice(running.end(), waiting, waiting.begin());
    {
      const std::lock_guard lock(mutex);
      --counts.waiting;
      ++counts.running;
    }
    Generation &generation = running.back();
    generation.leaveQueue();
    const Sequence sequence = prefixes.acquire(generation);
    generation.start(sequence, engine.length(sequence));
    engine.setSampler(sequence, generation.request.sampler, int(generation.tokens().size()));
    decoder.restart();
    afterPrefill(generation);
  }

  int prefillLeft(const Generation &generation) const {
    return generation.prefillPlan.length() - engine.length(*generation.sequence());
  }

  /// Of the prompt with the least left, so that a long one holds up no short one.
  void prefillOnePiece() {
    Generation *next = nullptr;
    for (Generation &generation : running)
      if (prefillLeft(generation) > 0 && (!next || prefillLeft(generation) < prefillLeft(*next)))
        next = &generation;
    if (!next)
      return;
    prefill(*next);
    afterPrefill(*next);
    // Else an asynchronous device would be handed the whole prompt before a cancellation is seen.
    if (prefillLeft(*next) > 0)
      engine.executor().finish();
  }

  void prefill(Generation &generation) {
    const Sequence sequence = *generation.sequence();
    PrefillPiece piece = generation.prefillPlan.pieceAt(engine.length(sequence));
    const int unscored =
        generation.request.scoreFrom ? *generation.request.scoreFrom - 1 - piece.first : INT_MAX;
    const int most = unscored > 0 ? unscored : engine.mostRows(Mode::Score);
    piece.tokens = piece.tokens.first(std::min<size_t>(piece.tokens.size(), most));
    if (unscored > 0)
      engine.prefill(sequence, piece);
    else
      engine.score(sequence, piece.tokens, [&](int position, std::span<const float> logits) {
        generation.scorePrompt(position, logits);
      });
    decoder.follow(generation, piece);
  }

  void afterPrefill(Generation &generation) {
    if (generation.isDone())
      return;
    prefixes.mark(generation);
    if (prefillLeft(generation) == 0)
      generation.finishPrefill();
  }

  void decode() {
    std::vector<Generation *> batch;
    for (Generation &generation : running)
      if (!generation.isDone() && prefillLeft(generation) <= 0)
        batch.push_back(&generation);
    if (!batch.empty())
      decoder.step(batch, batch.size() == running.size());
  }

  void retire() {
    retire(running, counts.running);
    retire(waiting, counts.waiting);
  }

  void retire(Generations &generations, int &count) {
    for (auto next = generations.begin(); next != generations.end();) {
      const auto generation = next++;
      if (!generation->isDone())
        continue;
      // Taken off the list first, so that a listener that throws is not called twice.
      Generations done;
      done.splice(done.end(), generations, generation);
      if (generation->sequence())
        prefixes.release(*generation->sequence(), !generation->hasFailed());
      {
        const std::lock_guard lock(mutex);
        --count;
      }
      generation->report();
    }
  }

  Engine &engine;
  const Tokenizer &tokenizer;
  PrefixCache prefixes;
  Decoder decoder;
  Generations waiting, running;

  // What other threads touch.
  mutable std::mutex mutex;
  std::condition_variable wakeUp;
  Generations arrived;
  SchedulerLoad counts;
  bool stopped = false;
};

Scheduler::Scheduler(Engine &engine, const Tokenizer &tokenizer, const SchedulerOptions &options)
    : loop(std::make_unique<Loop>(engine, tokenizer, options)) {}

Scheduler::~Scheduler() = default;

void Scheduler::submit(Request request, Listener listener) {
  loop->submit(std::move(request), std::move(listener));
}

SchedulerLoad Scheduler::load() const { return loop->load(); }

void Scheduler::drain() { loop->drain(); }

Completion Scheduler::complete(Request request, Listener listener) {
  Completion result;
  listener.onFinish = [&result, also = std::move(listener.onFinish)](const Completion &completion) {
    result = completion;
    if (also)
      also(completion);
  };
  submit(std::move(request), std::move(listener));
  drain();
  if (result.reason == FinishReason::Error)
    throw Error(result.error);
  return result;
}

void Scheduler::serve() {
  while (loop->waitForWork())
    drain();
}

void Scheduler::stop() { loop->stop(); }

} // namespace mlxcel
