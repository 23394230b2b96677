#pragma once

#include "ir/Dec.h"

namespace mlxcel::dec {

/// Whether a map could run on the CPU. The row table and all state stay on the GPU.
bool needsOnlyItsInputs(MapOp map);

/// experts(x, ids) -> experts(x, places) + experts(x, missed) {dec.host}, where `find_cached`
/// divides the ids by the table of this name. `layer` is the matmuls that one choice routes. Fails,
/// and changes nothing, if one expert's values meet another's before the last matmul adds them.
mlir::LogicalResult cacheExperts(llvm::ArrayRef<MatmulOp> layer, llvm::StringRef table);

} // namespace mlxcel::dec
