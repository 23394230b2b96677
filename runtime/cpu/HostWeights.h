#pragma once

#include "kernels/common/CpuLayouts.h"
#include "runtime/cpu/Pages.h"
#include "runtime/plan/Tensors.h"

#include <deque>
#include <map>
#include <span>

namespace mlxcel::cpu {

/// A plan's weights, parameters and constants as the CPU's kernels read them. Quantised matrices
/// are tiled, float experts that lie apart are put together, and their pages of the file are
/// dropped. The rest stay where `WeightRows` finds them.
class HostWeights {
public:
  /// In a GPU's plan, only the buffers that are `onHost`. `target` is the CPU's.
  HostWeights(const Plan &plan, std::span<const Checkpoint *const> checkpoints,
              const Target &target);

  /// What a kernel gets as its operand. Null for any other buffer.
  void *operand(int buffer) const { return operands[buffer]; }
  /// All the tiled matrices, for a GPU to pin.
  std::span<std::byte> tiledMemory() const { return {tiles.data(), tiles.size()}; }
  /// Fails once a file that weights are still read from holds other weights.
  void checkFiles() const;

private:
  struct Weight : kernels::cpu::Matrix {
    const WeightRows *source;
  };

  struct Piece {
    const WeightRows *source;
    int64_t firstRow, rows;
    std::byte *tiles;
  };

  static void readRow(const kernels::cpu::Matrix &matrix, int row, float *values);
  std::string sampleMapped(const Checkpoint &checkpoint) const;
  void tile(const std::vector<Piece> &pieces, const Target &target);

  Pages tiles;
  std::map<const Checkpoint *, std::string> samples; // Of each that has weights still mapped.
  std::deque<WeightRows> sources;
  std::deque<Weight> weights;
  std::deque<std::vector<float>> vectors;
  std::vector<void *> operands;
};

} // namespace mlxcel::cpu
