// The inverse of `dequantize`, for the formats that `--quantize` writes.
#pragma once

#include "runtime/checkpoint/Format.h"

#include <span>
#include <string>

namespace mlxcel {

/// Rows as a file stores them. Only affine formats have scales and biases apart.
struct EncodedRows {
  std::string data, scales, biases;
};

/// Appends `values`, which are whole blocks and lie within a half's range. `format` is Q8_0, Q4_1,
/// Q5_1 or affine with F16 scales.
void quantizeRow(const Format &format, std::span<const float> values, EncodedRows &rows);

} // namespace mlxcel
