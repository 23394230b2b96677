// The one generation loop. Generate, chat, serve and bench all put their requests here.
#pragma once

#include "runtime/engine/Request.h"
#include "runtime/state/PagePool.h"

#include <memory>

namespace mlxcel::text {
class Tokenizer;
} // namespace mlxcel::text

namespace mlxcel::engine {

class Drafter;
class Engine;

struct PrefixCacheOptions {
  bool enabled = true;
  /// Says on standard error why a prompt reused less than it might have.
  bool logsMisses = false;
};

struct SchedulerOptions {
  PrefixCacheOptions prefixes;
  /// It must outlive the scheduler.
  Drafter *drafter = nullptr;
  int mostDrafts = 7;
  bool adaptiveDrafts = true;
  bool draftTrees = true; // If the drafter offers them, and the plan can verify them.
};

struct SchedulerLoad {
  int waiting = 0;
  int running = 0;
  state::PoolUse pages;
  ExpertLookups experts;
};

/// Runs as many requests at once as the engine has slots and pages for: see Batch.h. One thread
/// runs it; `submit`, `load` and `stop` are for any thread.
///
/// Broken logits end their own request with `FinishReason::Error`. A failure of the device ends
/// every request so, and is then thrown from the call that runs the scheduler.
class Scheduler {
public:
  Scheduler(Engine &engine, const text::Tokenizer &tokenizer, const SchedulerOptions &options = {});
  ~Scheduler();

  /// Queues a request. A bad one throws at once (`PromptTooLong`, or another `Error`), and its
  /// listener is never called.
  void submit(Request request, Listener listener);
  SchedulerLoad load() const;

  /// Runs until no request is left.
  void drain();
  /// Submits one request and drains. A request that fails throws.
  Completion complete(Request request, Listener listener = {});

  /// Runs, and sleeps while there is nothing to do, until `stop`. A fault stops it too.
  void serve();
  /// Cancels every request and refuses new ones.
  void stop();

private:
  class Loop;
  std::unique_ptr<Loop> loop;
};

} // namespace mlxcel::engine
