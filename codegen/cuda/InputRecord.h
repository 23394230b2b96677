// Lays out one row of a matmul's inputs, as kernels/cuda/matmul/Input.h stages it.
#pragma once

#include "codegen/Schedule.h"

namespace mlxcel::cuda {

class InputRecord {
public:
  /// The block's size sets the order of a hook's reductions, so it is the same at every row count.
  InputRecord(const MatmulShape &shape, int threads);

  /// The bytes of notes that go with one chunk of an input's codes.
  int noteBytes(int input) const { return halfSums[input] ? 16 : 8; }
  /// How many blocks that stage it may share a multiprocessor's registers.
  int residentBlocks() const;
  /// The launch that stages every row in the scratch, with `moreBlocks` for each beside its own.
  ScheduledPhase stagingPhase(std::string call, int moreBlocks = 0) const;
  /// The members of `Tile` that staging reads.
  std::string tileMembers() const;

  int threads;
  int bytes = 0;
  std::string declarations;

private:
  void place(const MatmulShape &shape, int input);
  int allocate(int size);

  std::vector<bool> halfSums;
  int pieces = 0;
  bool needsManyRegisters = false;
};

} // namespace mlxcel::cuda
