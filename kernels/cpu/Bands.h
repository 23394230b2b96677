#pragma once

#include "kernels/common/Worker.h"
#include "kernels/cpu/Simd.h"

namespace mlxcel::kernels::cpu {

/// Runs of rows that share a slot, and so its state: each segment in decode, and `prefillRows` at a
/// time in prefill.
class Bands {
public:
  MLXCEL_INLINE Bands(const Arguments &args, bool prefill, int prefillRows)
      : segments(args.segments), rowCount(args.rowCount), step(prefill ? prefillRows : 0) {
    if (prefill)
      bandCount = piecesOf(rowCount, step);
    else
      while (bandCount < rowCount && segments[bandCount].rows > 0)
        ++bandCount;
  }

  MLXCEL_INLINE int count() const { return bandCount; }

  MLXCEL_INLINE Range operator[](int band) const {
    return step ? Range{band * step, least((band + 1) * step, rowCount)}
                : Range{segments[band].firstRow, segments[band].firstRow + segments[band].rows};
  }

private:
  const Segment *segments;
  int rowCount, step, bandCount = 0;
};

} // namespace mlxcel::kernels::cpu
