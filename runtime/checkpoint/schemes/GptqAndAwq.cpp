// GPTQ, AWQ and AutoRound. Their tensors are transposed: a row of the file is an input's.
//
//   qweight   I32   GPTQ: [columns * bits / 32, rows]   AWQ: [columns, rows / 8]
//   scales    float [groups, rows]
//   qzeros    I32   [groups, rows * bits / 32]
//   g_idx     I32   [columns], in GPTQ only
#include "runtime/checkpoint/schemes/Layer.h"

namespace mlxcel {
namespace {

BlockNumbers transposed(const ListedTensor &numbers, int bits, int64_t groupSize) {
  return {.data = numbers.data.data(),
          .bits = bits,
          .blockColumns = groupSize,
          .runsDown = true,
          .streamStride = numbers.columns() * numbers.bits / 8};
}

} // namespace

void readGptqOrAwq(Layer &layer) {
  const Scheme &scheme = layer.scheme;
  if (scheme.packing == Scheme::Packing::Unknown)
    layer.refuse("config.json has no quantization_config to say whether by GPTQ or by AWQ");
  const bool isAwq = scheme.packing == Scheme::Packing::Awq;
  const ListedTensor &codes = layer.codes, &scales = layer.get({".scales"}, "float"),
                     &zeros = layer.get({".qzeros"}, "I32");
  const int64_t rows = codes.columns() * (isAwq ? 8 : 1);
  if (codes.shape.size() != 2 || scales.shape.size() != 2 || scales.columns() != rows)
    layer.refuseShape(scales);
  // Layers may differ in their bits, which the zeros show.
  const int64_t groups = scales.shape[0], bits = isAwq ? 4 : zeros.columns() * 32 / rows;
  if (bits < 2 || bits > 8 || zeros.shape != std::vector{groups, (rows * bits + 31) / 32} ||
      (!isAwq && codes.shape[0] % bits))
    layer.refuseShape(zeros);
  layer.setSize(rows, isAwq ? codes.shape[0] : codes.shape[0] / bits * 32);

  SplitMatrix &matrix = layer.matrix;
  const int64_t groupSize = layer.blockSize(matrix.columns, groups, scales);
  matrix.layout = isAwq ? SplitMatrix::Layout::Awq : SplitMatrix::Layout::Gptq;
  matrix.scales = transposed(scales, scales.bits, groupSize);
  matrix.offsets = transposed(zeros, int(bits), groupSize);
  matrix.zeroShift = !isAwq && scheme.zerosAreLessOne ? 1 : 0;
  // Looking at each one would read from all over the files before anything is compiled.
  if (const ListedTensor *groupOfColumn = layer.find({".g_idx"}))
    layer.orderColumns(*groupOfColumn, scheme.mayShuffleColumns);
  layer.finish(layer.stem + ".weight", layer.grouped(Encoding::ZeroPoint, int(bits), scales));
}

} // namespace mlxcel
