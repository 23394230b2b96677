// A quantised matrix whose codes, scales and zeros lie apart. Each library has its own way to store
// them. The readers in schemes/ describe that with this plain data, and one packer serves them all.
#pragma once

#include "runtime/checkpoint/Chunks.h"

#include <string>

namespace mlxcel {

/// One number for each block of a matrix, in little-endian bit streams.
struct BlockNumbers {
  const std::byte *data = nullptr;
  int bits = 0;
  int64_t blockRows = 1, blockColumns = 1;
  /// A stream is a column of blocks. Otherwise it is a row of them.
  bool runsDown = false;
  /// In bytes, from one stream to the next, and from one of its 32-bit words to the next.
  int64_t streamStride = 0, wordStride = 4;
  /// From one matrix of a stack to the next.
  int64_t matrixStride = 0;

  /// The bits for a weight's block.
  uint32_t at(int64_t matrix, int64_t row, int64_t column) const;
};

struct SplitMatrix {
  enum class Layout {
    Rows,       // Each row is a bit stream.
    SignedRows, // The same, of signed bytes.
    Gptq,       // The same streams, transposed word by word.
    Awq,        // A word has one column of 8 rows, the even ones first. So has a word of zeros.
    GgufNvfp4,  // Blocks of 4 scales and 64 codes. A byte has codes i and i + 8.
  };

  std::string name;                            // For messages.
  int64_t matrices = 1, rows = 0, columns = 0; // Rows are counted on through a stack.
  Layout layout = Layout::Rows;
  const std::byte *codes = nullptr;
  BlockNumbers scales;
  BlockNumbers offsets;   // Zeros, or MLX's biases.
  uint32_t zeroShift = 0; // Added to each stored zero.

  /// NVFP4's scale for a whole matrix. Without one it is 1.
  BlockNumbers factor;
  Encoding factorType = Encoding::F32;
  bool dividesByFactor = false;
  float factorUnit = 1; // What a stored 1 stands for.

  /// GPTQ's `g_idx`: an int32 for each column, which names its group.
  const std::byte *groupOfColumn = nullptr;
  /// If that is not in order, the stored column that each of ours is.
  std::span<const float> columnOrder;

  /// All that it reads of the mapped files. The codes come first.
  std::vector<std::span<const std::byte>> extents;

  /// Packs each of `count` rows into `packed`, and calls `visit` with its number among them.
  void pack(const Format &format, int64_t first, int64_t count, ChunkRow &packed,
            const std::function<void(int64_t index)> &visit) const;

  /// Drops from the process these rows' codes or, after its last row, all of it.
  void release(int64_t first, int64_t count) const;
};

/// The most weights that divide both a row and a run that shares a scale, up to a format's largest
/// group. Below 32, no format has such a group.
int largestGroup(int64_t columns, int64_t sharing);

} // namespace mlxcel
