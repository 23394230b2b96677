#pragma once

#include "kernels/cpu/Simd.h"
#include "kernels/cpu/Worker.h"

namespace mlxcel::kernels::cpu {

/// Runs of rows that share a slot, and so its state: each slot's rows in decode, and `prefillRows`
/// at a time in prefill.
class Bands {
public:
  MLXCEL_INLINE Bands(const Arguments &args, bool prefill, int prefillRows)
      : rowCount(args.rowCount), step(prefill ? prefillRows : 0) {
    if (prefill) {
      bandCount = piecesOf(rowCount, step);
      return;
    }
    for (int row = 0; row < rowCount; ++row)
      if (row == 0 || args.rows[row].slot != args.rows[row - 1].slot)
        starts[bandCount++] = row;
    starts[bandCount] = rowCount;
  }

  MLXCEL_INLINE int count() const { return bandCount; }

  MLXCEL_INLINE Range operator[](int band) const {
    return step ? Range{band * step, least((band + 1) * step, rowCount)}
                : Range{starts[band], starts[band + 1]};
  }

private:
  int rowCount, step, bandCount = 0;
  int starts[MaxDecodeRows + 1];
};

} // namespace mlxcel::kernels::cpu
