// The one rewrite that all fusion passes make, and how they report on it.
#pragma once

#include "ir/Dec.h"

namespace mlxcel::dec {

/// Yes, or no with the reason.
class Verdict {
public:
  static Verdict yes() { return Verdict({}); }
  static Verdict no(const llvm::Twine &reason) { return Verdict(reason.str()); }

  explicit operator bool() const { return why.empty(); }
  const std::string &reason() const { return why; }

private:
  explicit Verdict(std::string reason) : why(std::move(reason)) {}
  std::string why;
};

Verdict onOneDevice(llvm::ArrayRef<mlir::Operation *> members);

/// Whether these ops of one entry can be one launch: they are on one device, and no other op both
/// follows and precedes them.
Verdict canFuse(llvm::ArrayRef<mlir::Operation *> members);

/// Replaces them, fusions or not, by one fusion, where the last of them stood.
FusionOp fuse(llvm::ArrayRef<mlir::Operation *> members);

/// The values from outside that `op` or its regions use, in order of first use.
llvm::SmallVector<mlir::Value> inputsOf(mlir::Operation *op);

/// The value inside its fusion that this result stands for.
mlir::Value yielded(mlir::Value fusionResult);

/// Whether this value inside a fusion comes after its anchor.
bool followsAnchor(mlir::Value value);

/// A remark on `op`: "ACTION", or "not ACTION: REASON".
void remark(mlir::Operation *op, const llvm::Twine &action, const Verdict &verdict);

} // namespace mlxcel::dec
