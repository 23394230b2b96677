#pragma once

#include "runtime/checkpoint/TensorTable.h"

namespace mlxcel {

/// Joins each NVFP4 `LAYER.weight` of a GGUF with its `LAYER.scale`, which has a factor for each
/// matrix. Drops `LAYER.input_scale`, since no activation is quantised by it.
void joinGgufNvfp4(TensorTable &table, const Path &file);

} // namespace mlxcel
