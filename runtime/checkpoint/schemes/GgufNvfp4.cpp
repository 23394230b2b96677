#include "runtime/checkpoint/schemes/GgufNvfp4.h"

#include "runtime/checkpoint/Safetensors.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <set>
#include <utility>

namespace mlxcel {
namespace {

SplitMatrix describe(const TensorInfo &tensor, const StoredRows &stored) {
  const int64_t rows = tensor.shape.size() > 1 ? tensor.shape.end()[-2] : 1;
  const auto rowBytes = static_cast<int64_t>(stored.dataStride);
  return {.name = printable(tensor.name),
          .matrices = tensor.rows() / rows,
          .rows = rows,
          .columns = tensor.columns(),
          .layout = SplitMatrix::Layout::GgufNvfp4,
          .codes = stored.first.data,
          .scales = {.data = stored.first.data,
                     .bits = 8,
                     .blockColumns = 16,
                     .streamStride = rowBytes,
                     .wordStride = tensor.format.blockBytes(),
                     .matrixStride = rows * rowBytes},
          .extents = {{stored.first.data, tensor.bytes}}};
}

void addFactor(SplitMatrix &matrix, const TensorInfo &scale, const StoredRows &stored,
               const Path &file) {
  const int64_t count = scale.rows() * scale.columns();
  if (!scale.format.isFloat() || (count != 1 && count != matrix.matrices))
    fail("{}: {} should be one float, or one for each expert, and is {} {}", file.string(),
         printable(scale.name), scale.format.name(), shapeText(scale.shape));
  const int bytes = scale.format.blockBytes();
  matrix.factor = {
      .data = stored.first.data, .bits = 8 * bytes, .matrixStride = count > 1 ? bytes : 0};
  matrix.factorType = scale.format.encoding;
}

} // namespace

void joinGgufNvfp4(TensorTable &table, const Path &file) {
  std::vector<TensorInfo> tensors = std::exchange(table.tensors, {});
  std::vector<StoredRows> rows = std::exchange(table.rows, {});
  const auto indices = std::exchange(table.indices, {});

  std::set<std::string> companions;
  for (size_t index = 0; index < tensors.size(); ++index) {
    TensorInfo &tensor = tensors[index];
    if (tensor.format.encoding != Encoding::NVFP4)
      continue;
    if (tensor.bytes == 0)
      fail("{}: {} is quantised, but empty", file.string(), printable(tensor.name));
    SplitMatrix matrix = describe(tensor, rows[index]);
    const std::string layer = layerOf(tensor.name);
    if (const auto scale = indices.find(layer + ".scale"); scale != indices.end())
      addFactor(matrix, tensors[scale->second], rows[scale->second], file);
    companions.insert({layer + ".scale", layer + ".input_scale"});
    tensor.format.group = largestGroup(matrix.columns, matrix.columns);
    rows[index] = table.keep(std::move(matrix));
  }
  for (size_t index = 0; index < tensors.size(); ++index)
    if (!companions.contains(tensors[index].name))
      table.add(std::move(tensors[index]), rows[index], file);
}

} // namespace mlxcel
