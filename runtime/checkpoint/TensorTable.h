// What the readers of each container give `Checkpoint`.
#pragma once

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/checkpoint/SplitMatrix.h"
#include "runtime/support/MappedFile.h"

#include <deque>
#include <map>
#include <optional>

namespace mlxcel {

/// Ends the name of a tensor of `columnOrders`, which lies in no file.
constexpr std::string_view ColumnOrderSuffix = ".column_order";

struct TensorTable {
  std::deque<MappedFile> files;
  std::vector<TensorInfo> tensors;
  std::vector<StoredRows> rows;             // One for each tensor.
  std::deque<std::vector<StoredRow>> parts; // What their `parts` refer to.
  std::deque<SplitMatrix> splits;           // And their `split`.
  /// Each order of columns that a matrix has, with the name of the tensor that holds it.
  std::map<std::vector<float>, std::string> columnOrders;
  std::map<std::string, size_t, std::less<>> indices;

  void add(TensorInfo tensor, StoredRows stored, const Path &file);
  /// Keeps `matrix`, and gives its rows.
  StoredRows keep(SplitMatrix matrix);
};

/// "[2048, 1024]"
std::string shapeText(const std::vector<int64_t> &shape);

/// Fails on a negative dimension, or a count of values that later products could overflow with.
void checkShape(const TensorInfo &tensor, const Path &file);

/// The tensor's `bytes` at `offset` into the data that begins at `dataStart`, if the file has them.
const std::byte *checkedData(const TensorInfo &tensor, const MappedFile &file, uint64_t dataStart,
                             uint64_t offset);

/// The parts of "STEM-00002-of-00005.EXTENSION".
struct ShardName {
  std::string stem, extension;
  int number = 0, count = 0;

  static std::optional<ShardName> parse(std::string_view name);
  std::string sibling(int shard) const;
};

} // namespace mlxcel
