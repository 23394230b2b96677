// How a target runs one kernel in one mode: which skeletons to instantiate, on what grids.
#pragma once

#include "ir/KernelShape.h"
#include "kernels/common/State.h"
#include "runtime/plan/Plan.h"

namespace mlxcel {

/// Operands that are bfloat16, as a long piece's products take them: see RoundedValues.h.
struct RoundedOperands {
  int input = -1, result = -1;

  auto operator<=>(const RoundedOperands &) const = default;
};

struct ScheduleRequest {
  const Target &target;
  const Tiles &tiles;
  bool prefill = false;
  int rows = 1; // Exactly this many for decode, and at most this many for prefill.
  /// A short piece on a GPU multiplies by the packed weights, as decode does. A long one repays
  /// expanding them.
  bool isShortPiece = false;
  int sequenceRows = kernels::UsualSequenceRows; // As in the plan's `Contract`.
  RoundedOperands rounded;

  /// A tile's value. An `Error` names one that is missing or not in [low, high].
  int tile(const std::string &name, int low, int high) const;
};

struct ScheduledPhase {
  /// Follows the kernel's name in the function's. Empty for the main phase.
  std::string suffix;
  /// The function's body. In scope: namespace `mlxcel::kernels`, `Shape`, the hooks, `args` and, on
  /// the CPU, `worker`.
  std::string call;
  std::array<Extent, 3> grid;
  int threads = 0;
  int sharedBytes = 0;
  int blocksPerMultiprocessor = 1; // Caps the registers.
  std::optional<Gemm> gemm;        // In place of all the above.
};

struct Schedule {
  std::vector<std::string> includes; // "kernels/cuda/Matvec.h"
  std::string declarations;          // Printed after `Shape`: the tile, as a struct of constants.
  std::vector<ScheduledPhase> phases;
  uint64_t scratchBytes = 0;
  int weightReads = 1; // As in `Kernel`.
};

Schedule scheduleForCpu(const KernelShape &shape, const ScheduleRequest &request);
Schedule scheduleForCuda(const KernelShape &shape, const ScheduleRequest &request);

/// A matrix's bytes as the CPU lays it out.
uint64_t cpuWeightBytes(const TensorSlice &slice, bool multiplied, const Target &target);

/// `struct Name { static constexpr int A = 1, B = 2; };`
std::string constantsStruct(std::string_view name,
                            std::initializer_list<std::pair<const char *, int64_t>> constants);

/// `List<Stem0, Stem1>`
std::string numberedList(std::string_view stem, size_t count);

} // namespace mlxcel
