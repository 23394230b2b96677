// Writes a GPU's program some of whose kernels are placed on the CPU, in the two ways that
// runtime/plan/Placement.h describes.
#pragma once

#include "codegen/BindBuffers.h"

#include "llvm/ADT/MapVector.h"

namespace mlxcel {

/// The CPU runs them, between a send and a receive.
class HandOverWriter {
public:
  HandOverWriter(Plan &plan, BufferBinder &buffers, Program &program)
      : plan(plan), buffers(buffers), program(program) {}

  void addHostLaunch(dec::LaunchOp launch, dec::KernelOp op, int kernel);
  /// Call before adding any other launch, and with null at the program's end.
  void prepareFor(mlir::Operation *launch);

private:
  using Values = llvm::SmallVector<mlir::Value>;

  Operand slotOf(mlir::Value value);
  Launch transfer(Launch::Action direction, const Values &values);
  void closeRun();
  void receive();

  Plan &plan;
  BufferBinder &buffers;
  Program &program;

  std::vector<Launch> run;
  llvm::SmallPtrSet<mlir::Operation *, 4> members;
  llvm::MapVector<mlir::Value, Operand> slots; // In the host's arena, until the receive.
  uint64_t arenaBytes = 0;
  Values awaited;
};

/// The GPU runs one: adds the launches that fetch its weights, and gives its operands.
std::vector<Operand> fetchOperands(dec::LaunchOp launch, dec::KernelOp op, Plan &plan,
                                   BufferBinder &buffers, Program &program);

/// For a plan with an expert cache, once its entries have their programs.
void addAdmitProgram(mlir::ModuleOp module, Plan &plan, BufferBinder &buffers);

/// The longest piece that the CPU multiplies sooner than the bus moves its weights. 0 for an entry
/// with no matrix on the CPU.
int longestHostPiece(dec::EntryOp entry, mlir::SymbolTable &symbols);

} // namespace mlxcel
