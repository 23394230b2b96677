#include "runtime/engine/Scheduler.h"

#include "runtime/engine/Batch.h"

#include <condition_variable>
#include <mutex>

namespace mlxcel::engine {

class Scheduler::Loop {
public:
  Loop(Engine &engine, const text::Tokenizer &tokenizer, const SchedulerOptions &options)
      : engine(engine), tokenizer(tokenizer), batch(engine, options),
        counts{.pages = engine.pagePool().use()} {}

  void submit(Request request, Listener listener) {
    Generations one;
    one.emplace_back(std::move(request), std::move(listener), engine, tokenizer);
    const std::lock_guard lock(mutex);
    if (stopped)
      fail("the engine is shutting down");
    arrived.splice(arrived.end(), one);

    wakeUp.notify_one();
  }

  SchedulerLoad load() const {
    const std::lock_guard lock(mutex);
    SchedulerLoad now = counts;
    now.waiting += int(arrived.size());
    return now;
  }

  void stop() {
    const std::lock_guard lock(mutex);
    stopped = true;
    wakeUp.notify_one();
  }

  void serve() {
    try {
      while (waitForWork())
        drain();
    } catch (const std::exception &error) {
      stop();
      abandon(error.what()); // What arrived while the fault was reported would wait for ever.
      throw;
    }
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
  /// False once stopped with nothing left to report.
  bool waitForWork() {
    std::unique_lock lock(mutex);
    wakeUp.wait(lock, [&] { return stopped || !arrived.empty(); });
    return !arrived.empty();
  }

  /// Whether any request is left.
  bool takeArrivals() {
    const std::lock_guard lock(mutex);
    counts.waiting += int(arrived.size());
    batch.waiting.splice(batch.waiting.end(), arrived);
    if (stopped)
      endAll(FinishReason::Cancelled);
    return !batch.waiting.empty() || !batch.running.empty();
  }

  void endAll(FinishReason reason, const std::string &error = {}) {
    for (Generations *generations : {&batch.running, &batch.waiting})
      for (Generation &generation : *generations)
        generation.end(reason, error);
  }

  void abandon(const std::string &error) {
    takeArrivals();
    endAll(FinishReason::Error, error);
    retire();
  }

  void advance() {
    for (Generations *generations : {&batch.running, &batch.waiting})
      for (Generation &generation : *generations)
        generation.pollCancellation();
    retire();
    batch.makeRoom();
    if (batch.running.empty() && !batch.waiting.empty())
      fail("all {} sequences are in use outside the scheduler", engine.slots());
    count();
    batch.runRound();
    retire();
  }

  void count() {
    const std::lock_guard lock(mutex);
    counts = {int(batch.waiting.size()), int(batch.running.size()), engine.pagePool().use(),
              engine.expertLookups().value_or(ExpertLookups())};
  }

  void retire() {
    for (Generations *generations : {&batch.running, &batch.waiting})
      for (auto next = generations->begin(); next != generations->end();) {
        const auto generation = next++;
        if (!generation->isDone())
          continue;
        // Taken off the list first, so that a listener that throws is not called twice.
        Generations done;
        done.splice(done.end(), *generations, generation);
        batch.release(*generation);
        count();
        generation->report();
      }
  }

  Engine &engine;
  const text::Tokenizer &tokenizer;
  Batch batch;

  // What other threads touch.
  mutable std::mutex mutex;
  std::condition_variable wakeUp;
  Generations arrived;
  SchedulerLoad counts;
  bool stopped = false;
};

Scheduler::Scheduler(Engine &engine, const text::Tokenizer &tokenizer,
                     const SchedulerOptions &options)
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

void Scheduler::serve() { loop->serve(); }

void Scheduler::stop() { loop->stop(); }

} // namespace mlxcel::engine
