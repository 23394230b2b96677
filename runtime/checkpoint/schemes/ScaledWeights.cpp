// The layers of compressed-tensors, ModelOpt and transformers, whose codes lie in rows. The stem of
// their names is the weight's own: `LAYER.weight` has `LAYER.weight_scale`.
#include "runtime/checkpoint/schemes/Layer.h"

#include <cstring>

namespace mlxcel {
namespace {

/// Signed bytes, one for each scale, or bit streams that run down the rows.
BlockNumbers readZeros(Layer &layer, const ListedTensor &zeros, int bits) {
  SplitMatrix &matrix = layer.matrix;
  if (zeros.type == "I8") {
    const BlockNumbers grid = layer.byBlock(zeros);
    if (grid.blockColumns != matrix.scales.blockColumns)
      layer.refuseShape(zeros);
    matrix.zeroShift = 1U << (bits - 1);
    return grid;
  }
  const int64_t groupSize = matrix.scales.blockColumns,
                groups = (matrix.columns + groupSize - 1) / groupSize,
                words = (matrix.rows * bits + 31) / 32;
  std::vector<int64_t> expected = layer.codes.shape;
  expected.end()[-2] = words;
  expected.back() = groups;
  if (zeros.type != "I32" || zeros.shape != expected)
    layer.refuseShape(zeros);
  return {.data = zeros.data.data(),
          .bits = bits,
          .blockColumns = groupSize,
          .runsDown = true,
          .streamStride = 4,
          .wordStride = 4 * groups,
          .matrixStride = 4 * words * groups};
}

void finishIntegers(Layer &layer, int bits, const ListedTensor &scales) {
  const ListedTensor *zeros = layer.find({"_zero_point"});
  if (zeros)
    layer.matrix.offsets = readZeros(layer, *zeros, bits);
  if (const ListedTensor *groupOfColumn = layer.find({"_g_idx"}))
    layer.orderColumns(*groupOfColumn, true);
  layer.finish(layer.stem,
               layer.grouped(zeros ? Encoding::ZeroPoint : Encoding::Int, bits, scales));
}

/// Where a model mixes widths, only the layer's own record of its shape tells its width.
int packedBits(Layer &layer) {
  const ListedTensor &shape =
      layer.get({"_shape"}, layer.typeOf("_shape") == "I32" ? "I32" : "I64");
  const std::set<int64_t> &widths = layer.scheme.integerBits;
  int32_t columns = 0;
  if (widths.size() > 1 && !shape.data.empty())
    std::memcpy(&columns, shape.data.last(shape.bits / 8).data(), sizeof columns);
  for (const int64_t bits : widths)
    if (widths.size() == 1 || columns * bits == layer.codes.columns() * 32)
      return int(bits);
  layer.refuse("config.json gives no num_bits of integer weights that fit it");
}

} // namespace

void readScaledBytes(Layer &layer) {
  layer.setSize(layer.codes.shape.end()[-2], layer.codes.columns());
  // Despite its name, the inverse multiplies too.
  const ListedTensor &scales = layer.get({"_scale", "_scale_inv"}, "float");
  layer.matrix.scales = layer.byBlock(scales);
  if (layer.codes.type == "F8_E4M3")
    return layer.finish(layer.stem, layer.grouped(Encoding::FP8, 8, scales));
  layer.matrix.layout = SplitMatrix::Layout::SignedRows;
  finishIntegers(layer, 8, scales);
}

void readPackedIntegers(Layer &layer) {
  const int bits = packedBits(layer);
  layer.setSize(layer.codes.shape.end()[-2], layer.codes.columns() * 32 / bits);
  const ListedTensor &scales = layer.get({"_scale"}, "float");
  layer.matrix.scales = layer.byBlock(scales);
  finishIntegers(layer, bits, scales);
}

void readFp4(Layer &layer) {
  SplitMatrix &matrix = layer.matrix;
  layer.setSize(layer.codes.shape.end()[-2], layer.codes.columns() * 2);
  if (layer.typeOf("_scale") == "U8" || !layer.typeOf("_scales").empty()) {
    matrix.scales = layer.byGroup(layer.get({"_scale", "_scales"}, "U8"), 32);
    return layer.finish(layer.stem, {Encoding::MXFP4});
  }
  matrix.scales = layer.byGroup(layer.get({"_scale"}, "F8_E4M3"), 16);
  // ModelOpt's multiplies, and that of compressed-tensors divides.
  matrix.dividesByFactor = layer.typeOf("_scale_2").empty();
  layer.setFactor(layer.get({"_scale_2", "_global_scale"}, "float"));
  layer.finish(layer.stem,
               {Encoding::NVFP4, 4, largestGroup(matrix.columns, matrix.columns), Encoding::F32});
}

} // namespace mlxcel
