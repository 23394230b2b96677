// Gives each value of an entry its place among the plan's buffers.
#pragma once

#include "ir/Dec.h"
#include "runtime/plan/Plan.h"

namespace mlxcel {

class BufferBinder {
public:
  explicit BufferBinder(Plan &plan) : plan(plan) {}

  /// Says which launches prefill runs, before their results are bound.
  void markPieces(llvm::ArrayRef<dec::LaunchOp> launches) { inPieces.insert_range(launches); }

  /// Says where the activations of the programs to come lie.
  void useArena(std::string name) { arena = std::move(name); }

  /// The launch's operands in a program of `rows` rows. Buffers are added, and grow, as needed.
  /// `place` decides instead of `bind`, if it is given.
  std::vector<Operand> operandsOf(dec::LaunchOp launch, dec::KernelOp kernel, int rows,
                                  llvm::function_ref<Operand(mlir::Value)> place = {});

  Operand bind(mlir::Value value, int rows);
  /// The CPU's own copy of a matrix that it multiplies, a parameter or a constant.
  Operand bindOnHost(mlir::Value value);
  /// Gives a weight's buffer its size, which depends on how it is used.
  void makeRoomFor(Operand operand, bool multiplied);
  /// The arena of this name, grown to `bytes`.
  int reserve(const std::string &name, uint64_t bytes, bool onHost = false);

private:
  Operand bindResult(mlir::OpResult result, int rows);
  int exchange(llvm::StringRef name, mlir::Value value, int rows);
  int state(dec::StateOp op);

  /// The buffer under `key`, which starts as `buffer`. All its uses must have one type.
  int intern(const std::string &key, mlir::Type type, Buffer buffer);

  Plan &plan;
  llvm::DenseSet<mlir::Operation *> inPieces;
  bool bindsOnHost = false;
  std::string arena = "arena";
  std::map<std::string, std::pair<int, mlir::Type>> known;
};

/// The output that this value is written to, or null.
dec::OutputOp outputOf(mlir::Value value);

} // namespace mlxcel
