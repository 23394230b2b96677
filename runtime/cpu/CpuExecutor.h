#pragma once

#include "runtime/cpu/HostWeights.h"
#include "runtime/cpu/Modules.h"
#include "runtime/plan/Executor.h"
#include "runtime/plan/StepTables.h"
#include "runtime/plan/TokenMasks.h"

namespace mlxcel::cpu {

/// Runs a program before `submit` returns. Kernels get the real rows only, so padding is free.
class CpuExecutor final : public Executor {
public:
  CpuExecutor(const Plan &plan, std::span<const Checkpoint *const> checkpoints, Capacity capacity,
              ThreadPool &pool);

  void submit(const Program &program, const Step &step) override;
  void submitAdvanced(const Program &program) override;
  bool giveMasks(std::span<const TokenMask>) override { return false; }
  std::vector<int> collect() override;
  bool isAsynchronous() const override { return false; }
  void finish() override {}
  /// Pages of a mapping get their memory when they are first touched.
  bool commit(int, uint64_t) override { return true; }

  void write(BufferRange to, std::span<const std::byte> bytes) override;
  void read(BufferRange from, std::span<std::byte> bytes) override;
  void copy(BufferRange to, BufferRange from, uint64_t bytes) override;

  std::vector<std::vector<TimedPhase>> profile(const Program &program,
                                               const std::function<void()> &work) override;

private:
  /// A program with its addresses filled in. The calls are for `rowCount` rows.
  struct Bound {
    std::vector<kernels::Arguments> arguments;
    std::vector<Call> calls;
    uint64_t threadBytes = 0;
    int rowCount = 0;
  };

  const Bound &bind(const Program &program);
  void run(const Program &program);
  std::byte *locate(BufferRange range, uint64_t bytes) const;

  const Plan &plan;
  Capacity capacity;
  ThreadPool &pool;
  Modules modules;
  HostWeights weights;
  std::vector<Pages> memory; // For each buffer that kernels write.
  Pages scratch;
  std::map<const Program *, Bound> bound;

  StepTables tables;
  TokenMasks masks;
  Pages step, maskBoard; // Bound arguments point into these.
  int rowCount = 0;
  int ticket = 0;
  std::vector<int> sampled;
  const Program *advancing = nullptr;
  std::deque<std::vector<int>> uncollected;

  const Program *profiled = nullptr;
  std::vector<std::vector<TimedPhase>> timelines;
};

} // namespace mlxcel::cpu
