// Rows of any quantised format, over bytes that may hold anything.
#pragma once

#include "runtime/checkpoint/SplitMatrix.h"

namespace mlxcel::samples {

/// Codes start at `data`. A grouped format's scales start 2 bytes on and its offsets 4, and both
/// are `scaleStride` bytes a row. `matrix` must outlive the rows.
inline StoredRows rowsOver(const std::byte *data, const Format &format, int64_t rows,
                           int64_t columns, int64_t scaleStride, SplitMatrix &matrix) {
  if (!format.isGrouped())
    return {{data}, format.rowBytes(columns)};
  const bool isNvfp4 = format.encoding == Encoding::NVFP4;
  const BlockNumbers scales{.data = data + 2,
                            .bits = isNvfp4 ? 8 : 8 * Format{format.scales}.blockBytes(),
                            .blockColumns = isNvfp4 ? 16 : format.group,
                            .streamStride = scaleStride};
  matrix = {.rows = rows, .columns = columns, .codes = data, .scales = scales, .offsets = scales};
  matrix.offsets.data = data + 4;
  if (format.encoding == Encoding::ZeroPoint)
    matrix.offsets.bits = format.bits;
  return {{data, &matrix}};
}

/// Every encoding whose blocks need no more said of them.
inline std::vector<Format> blockFormats() {
  std::vector<Format> formats;
  for (int encoding = int(Encoding::Q8_0); encoding <= int(Encoding::IQ1_M); ++encoding)
    if (Encoding(encoding) != Encoding::Affine)
      formats.push_back({Encoding(encoding)});
  return formats;
}

} // namespace mlxcel::samples
