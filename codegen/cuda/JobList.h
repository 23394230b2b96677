// Builds a phase out of independent jobs, as kernels/cuda/Jobs.h runs them, and their scratch.
#pragma once

#include "codegen/Schedule.h"

namespace mlxcel::cuda {

class JobList {
public:
  static constexpr int Threads = 256, Warps = Threads / 32;
  /// The columns of an element-wise job that one block takes.
  static constexpr int BlockColumns = 4 * Threads;

  /// As in kernels/cuda/Jobs.h.
  enum class Begin { AfterWait, Early };
  JobList() = default;
  explicit JobList(Begin begin) : begin(begin) {}

  /// `call` is a statement, with `block` in scope.
  void once(int64_t blocks, const std::string &call);
  /// The same for each row, with `row` in scope too.
  void eachRow(int64_t blocks, const std::string &call);

  bool empty() const { return calls.empty(); }
  ScheduledPhase phase(std::string suffix, int sharedBytes = 0,
                       int blocksPerMultiprocessor = 1) const;

private:
  Begin begin = Begin::AfterWait;
  std::string calls;
  int64_t fixedBlocks = 0, blocksPerRow = 0;
};

/// The type through which an epilogue reads a term's results from the scratch. Those of summed
/// experts are so many `slices`.
std::string storedSums(const MatmulTerm &term, int64_t offset, int64_t pitch, int slices);

/// Adds `bytes` to the schedule's scratch, and gives their offset.
int64_t reserveScratch(Schedule &schedule, int64_t bytes);

} // namespace mlxcel::cuda
