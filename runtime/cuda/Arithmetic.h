#pragma once

#include "runtime/cuda/Handles.h"

namespace mlxcel::cuda {

/// Multiply-adds a second, as cuBLASLt does them on square bfloat16 matrices within `maxBytes`.
/// 0 if not even small ones fit.
double measureProductRate(const Context &context, uint64_t maxBytes);

} // namespace mlxcel::cuda
