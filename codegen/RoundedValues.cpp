#include "codegen/RoundedValues.h"

#include "ir/Hooks.h"

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {
namespace {

/// cuBLASLt needs rows of whole 16-byte pieces.
constexpr int WidthUnit = 8;

/// Of a launch whose products are all cuBLASLt's.
std::optional<MatmulShape> denseShapeOf(Operation *op, LongPieceKernel kernelOf) {
  auto launch = dyn_cast<LaunchOp>(op);
  KernelOp kernel = launch ? kernelOf(launch) : nullptr;
  const auto isDense = [](MatmulOp matmul) {
    return matmul.getWeight().getType().getExperts() == 1 && !matmul.getIds();
  };
  if (!kernel || kernel.getOps<MatmulOp>().empty() ||
      !llvm::all_of(kernel.getOps<MatmulOp>(), isDense))
    return {};
  return std::get<MatmulShape>(shapeOf(kernel));
}

/// Whether a launch's only result is stored by an epilogue of our own, and is the only input of the
/// products of the one launch that reads it.
bool isRounded(Value value, LongPieceKernel kernelOf) {
  Operation *maker = value.getDefiningOp();
  const std::optional<MatmulShape> from = denseShapeOf(maker, kernelOf);
  if (!from || maker->getNumResults() != 1 || !value.hasOneUse() || widthOf(value) % WidthUnit ||
      from->parts.size() != 1 || from->parts[0].epilogue.copiesTo >= 0)
    return false;
  OpOperand &use = *value.use_begin();
  const std::optional<MatmulShape> to = denseShapeOf(use.getOwner(), kernelOf);
  const int operand = int(use.getOperandNumber());
  return to && to->inputs.size() == 1 && to->inputs[0].copiesFrom == operand &&
         !to->inputs[0].stores &&
         kernelOf(cast<LaunchOp>(use.getOwner())).getBody()->getArgument(operand).hasOneUse();
}

} // namespace

RoundedOperands roundedOperandsOf(LaunchOp launch, LongPieceKernel kernelOf) {
  RoundedOperands rounded;
  for (auto [index, input] : llvm::enumerate(launch.getInputs()))
    if (isRounded(input, kernelOf))
      rounded.input = int(index);
  if (launch.getNumResults() == 1 && isRounded(launch.getResult(0), kernelOf))
    rounded.result = int(launch.getInputs().size());
  return rounded;
}

} // namespace mlxcel
