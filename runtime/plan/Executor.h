// What the engine needs of a back end. An executor knows plans and steps, and nothing of sequences.
#pragma once

#include "runtime/plan/JointProgram.h"
#include "runtime/plan/Round.h"
#include "runtime/support/Error.h"

#include <functional>
#include <memory>
#include <span>

namespace mlxcel {

class Checkpoint;

/// One function's or library call's run, in microseconds since the first began.
struct TimedPhase {
  int launch = 0; // In the program.
  int phase = 0;
  double start = 0, end = 0;
};

struct BufferRange {
  int buffer = 0;
  uint64_t offset = 0;
};

struct BufferSpan {
  BufferRange start;
  uint64_t bytes = 0;
};

/// State that an executor has set aside in host memory.
struct Stash {
  std::vector<std::byte> bytes;
  /// Of several ranks each keeps its own part, for as long as this lives.
  std::shared_ptr<const uint64_t> number;
};

/// How often a chosen expert was in the GPU's cache.
struct ExpertLookups {
  uint64_t hits = 0, misses = 0;
};

/// Calls take effect in the order made. One thread at a time uses an executor.
class Executor {
public:
  virtual ~Executor() = default;

  /// Queues a program. The page table must hold the pages that the step's rows see. A step with
  /// masks must wait until the last such step is collected.
  virtual void submit(const Program &program, const Step &step) = 0;
  /// Queues a piece and then a decode step, which is collected but not advanced. In the exchange
  /// buffers that pieces fill, the step's rows follow the piece's. Only a GPU's plans have such
  /// programs.
  virtual void submitJoint(const JointProgram &, const Step & /*piece*/, const Step & /*step*/) {
    fail("this device runs a piece and a decode step apart");
  }
  /// Queues a round that begins with `step`, which is collected but not advanced. Gives false if it
  /// first had to build the round's graph, which takes longer than running it. Only a GPU's plans
  /// have rounds.
  virtual bool submitRound(const Round &, const Step &) { fail("this device runs no rounds"); }
  /// Of the round just collected.
  virtual const kernels::RoundReport &roundReport() const { fail("this device runs no rounds"); }
  /// Queues the decode program just submitted again, on the rows as its sampler advanced them.
  virtual void submitAdvanced(const Program &program) = 0;
  /// Rows that had masks need new ones when they are advanced. Give them once the step before is
  /// collected, and wait for nothing else until then. False if they came too late, which makes the
  /// advanced step's tokens meaningless. Only an asynchronous executor advances such rows.
  virtual bool giveMasks(std::span<const TokenMask> masks) = 0;
  /// Waits for the oldest uncollected decode program, and gives each real row's token. Every decode
  /// program is collected, and at most `Tickets - 1` wait at once.
  virtual std::vector<int> collect() = 0;
  /// Each row's, in the step just collected. Always empty where the sampler makes none.
  virtual std::span<const kernels::LogprobReport> logprobReports() const { return {}; }
  /// Whether `submit` returns before the work is done, so that lookahead gains time.
  virtual bool isAsynchronous() const = 0;
  virtual void finish() = 0;
  /// Waits for the libraries that load meanwhile. A missing one is an `Error` now, and not when a
  /// long prompt first needs it.
  virtual void finishLoading() {}

  /// Gives a program with its own scratch the memory that it needs. Submitting it does so too, but
  /// a failure here harms nothing.
  void makeRoomFor(const Plan &plan, const Program &program);
  /// Gives memory to the first `bytes` of a buffer that `growsOnDemand`. False if there is none.
  virtual bool commit(int buffer, uint64_t bytes) = 0;

  /// State, snapshots and exchange buffers. `read` waits; the bytes given to `write` may go once it
  /// returns.
  virtual void write(BufferRange to, std::span<const std::byte> bytes) = 0;
  virtual void read(BufferRange from, std::span<std::byte> bytes) = 0;
  virtual void copy(BufferRange to, BufferRange from, uint64_t bytes) = 0;
  /// The model's state goes through these two, since `read` sees only one rank's part of it. The
  /// spans' bytes lie one after another, and may go back to other spans.
  virtual Stash stash(std::span<const BufferSpan> from);
  virtual void restore(const Stash &stash, std::span<const BufferSpan> to);

  /// So far. Nothing without an expert cache. Any thread may ask.
  virtual std::optional<ExpertLookups> expertLookups() const { return {}; }

  /// Calls `work`, and gives the timeline of each run of `program` that it submitted.
  virtual std::vector<std::vector<TimedPhase>> profile(const Program &program,
                                                       const std::function<void()> &work) = 0;
};

class Device {
public:
  virtual ~Device() = default;

  virtual Target target() const = 0;
  /// "NVIDIA H100 80GB HBM3 (sm_90)", "CPU, 8 threads (avx512)".
  virtual std::string description() const = 0;
  /// The memory that a plan may use, a reserve already taken off.
  virtual uint64_t availableBytes() const = 0;
  /// What `load` would take of it, with every buffer grown to its limit.
  virtual uint64_t requiredBytes(const Plan &plan, Capacity capacity) const = 0;
  virtual double measureReadBytesPerSecond() = 0;
  /// Multiply-adds of the floats that its matrix kernels use.
  virtual double measureFloatProductsPerSecond() = 0;
  /// The process's calls to the driver, by the names of `generate --profile`. None on the CPU.
  virtual std::map<std::string, uint64_t> driverCalls() const = 0;

  /// What rank 0 makes up for a group of GPUs, and hands to the other ranks.
  virtual std::string newGroupName() { fail("only GPUs run a model together"); }
  /// Returns once all the ranks have called it. Their plans can be loaded from then on.
  virtual void joinGroup(const std::string & /*name*/, int /*rank*/, int /*ranks*/) {
    fail("only GPUs run a model together");
  }

  /// The device, the plan and the checkpoints must outlive the executor. A plan that does not fit
  /// is refused, with the figures, before anything is allocated.
  virtual std::unique_ptr<Executor>
  load(const Plan &plan, std::span<const Checkpoint *const> checkpoints, Capacity capacity) = 0;
};

} // namespace mlxcel
