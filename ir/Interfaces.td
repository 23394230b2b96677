#ifndef DEC_INTERFACES
#define DEC_INTERFACES

include "mlir/IR/OpBase.td"

// These interfaces are all that the passes know of an op.

def Dec_Anchor : OpInterface<"Anchor"> {
  let cppNamespace = "::mlxcel::dec";
  let description = "Moves data in its own way, and so has a skeleton.";
  let methods = [
    InterfaceMethod<"The skeleton's name.", "::llvm::StringRef", "getSkeleton">,
    InterfaceMethod<"Whether a hook can compute this operand.", "bool", "takesHook",
      (ins "::mlir::OpOperand &":$operand), "",
      "return ::mlxcel::dec::isFloatRows(operand.get().getType());">,
    InterfaceMethod<"Whether one block sees whole runs of `span` columns of this operand.",
      "bool", "canReduce", (ins "::mlir::OpOperand &":$operand, "int64_t":$span), "",
      "return false;">,
    InterfaceMethod<"Whether its first result passes through a hook, column by column.",
      "bool", "takesEpilogue", (ins), "", "return true;">,
  ];
}

def Dec_ColumnAccess : OpInterface<"ColumnAccess"> {
  let cppNamespace = "::mlxcel::dec";
  let description = "Reads a tensor from inside a map.";
  let methods = [
    InterfaceMethod<"", "::mlir::Value", "getAccessed", (ins), "", "return $_op->getOperand(0);">,
    InterfaceMethod<[{
      The column read, from the map's column. Null when it reads other rows or columns that depend
      on data, so that the tensor must be in memory.
    }], "::mlir::AffineExpr", "getIndexMap", (ins), "", "return {};">,
  ];
}

def Dec_Overlapping : OpInterface<"Overlapping"> {
  let cppNamespace = "::mlxcel::dec";
  let description = [{
    A GPU starts a kernel while its predecessor still runs, and the kernel works on until it calls
    `waitForPredecessor`. This says what an op's code touches on either side of that wait, in any
    of its skeletons. Every kernel may read the row table before it.
  }];
  let methods = [
    InterfaceMethod<"What it does to this operand's memory, at any time.", "::mlxcel::dec::Access",
      "getAccess", (ins "::mlir::OpOperand &":$operand), "", "return Access::Read;">,
    InterfaceMethod<"What it may do to it before the wait. Only float activations surely come after.",
      "::mlxcel::dec::Access", "getEarlyAccess", (ins "::mlir::OpOperand &":$operand), "",
      "return isFloatRows(operand.get().getType()) ? Access::None : Access::Read;">,
    InterfaceMethod<"Whether this result is in memory before the next kernel is let start.",
      "bool", "storesBeforeRelease", (ins "::mlir::OpResult":$result), "", "return false;">,
    InterfaceMethod<"Whether it writes the row table.", "bool", "advancesRows", (ins), "",
      "return false;">,
  ];
}

def Dec_Decomposable : OpInterface<"Decomposable"> {
  let cppNamespace = "::mlxcel::dec";
  let description = "Named so that dumps read well, and defined by the maps it turns into.";
  let methods = [
    InterfaceMethod<"Builds its results anew.", "::llvm::SmallVector<::mlir::Value>", "decompose",
      (ins "::mlir::OpBuilder &":$builder)>,
  ];
}

#endif
