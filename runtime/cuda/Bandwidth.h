#pragma once

#include "runtime/plan/Target.h"

namespace mlxcel::cuda {

/// Times a kernel that only reads, over a buffer far larger than L2 but of at most `maxBytes`.
double measureReadBandwidth(const Target &target, uint64_t maxBytes);

} // namespace mlxcel::cuda
