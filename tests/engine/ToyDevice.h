// A back end whose model is a hash of everything that its state holds. It keeps the kernels'
// contract to the letter and starts from poisoned memory, so one wrong counter changes the logits.
#pragma once

#include "runtime/plan/Executor.h"

namespace mlxcel::engine {

/// All have a cache. Only `Contiguous` keeps it out of pages and reads no tails, as the plans of
/// 0.1.0 do.
enum class ToyState : uint8_t { Paged, Ring, Recurrent, Contiguous };

constexpr int ToyVocabulary = 61;
constexpr int ToyPrefillRows = 96;
constexpr int ToyJointRows = 80; // Of a piece and a step that share a pass.
constexpr int ToyTailRows = 6;
constexpr uint64_t ToyPageBytes = kernels::CacheBlock * sizeof(uint64_t);
/// Reading it makes a row's logits NaN. It is never sampled.
constexpr int ToyPoison = ToyVocabulary - 1;

Plan toyPlan(ToyState state);

class ToyDevice : public Device {
public:
  bool isAsynchronous = true;
  /// Makes prefill's result depend on the size of its piece.
  bool roundsByPiece = false;
  uint64_t available = 1 << 30;
  /// The program with this number, counted from 1, fails as a device would.
  int failingProgram = 0;
  /// Each step of this many gives up waiting for its masks.
  int lateMasks = 0;
  /// A buffer that grows gets no more memory than this.
  uint64_t mostCommitted = UINT64_MAX;

  int programs = 0, steps = 0, stepsAhead = 0, jointSteps = 0, prefilledRows = 0, widestStep = 0;
  std::vector<Row> submitted; // The last that the host gave.
  int extraRows = 0;          // Of decode segments, beyond one each: tails and drafts.

  /// With no drafter: the rows of prompts that were computed, without their last tokens.
  int promptRows() const { return prefilledRows + extraRows; }

  Target target() const override { return {}; }
  std::string description() const override { return "toy"; }
  uint64_t availableBytes() const override { return available; }
  uint64_t requiredBytes(const Plan &plan, Capacity capacity) const override;
  double measureReadBytesPerSecond() override { return 1; }
  double measureFloatProductsPerSecond() override { return 1; }
  std::map<std::string, uint64_t> driverCalls() const override { return {}; }
  std::unique_ptr<Executor> load(const Plan &plan, std::span<const Checkpoint *const>,
                                 Capacity capacity) override;
};

} // namespace mlxcel::engine
