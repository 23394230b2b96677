#pragma once

#include "ir/Dec.h"
#include "runtime/plan/Plan.h"

#include "mlir/Pass/Pass.h"

namespace mlxcel::dec {

#define GEN_PASS_DECL
#include "passes/Passes.h.inc"

std::unique_ptr<mlir::Pass> createTile(const Target &target, std::map<std::string, Tiles> tuned);

} // namespace mlxcel::dec
