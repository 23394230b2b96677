#include "codegen/PrintScalar.h"

#include "ir/Dec.h"
#include "ir/Hooks.h"
#include "runtime/support/Error.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {

/// Operands are {0}, {1} and {2}. Empty for an op that hooks cannot hold.
static StringRef spelling(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return llvm::StringSwitch<StringRef>(stringifyEnum(compare.getPredicate()))
        .Case("eq", "{0} == {1}")
        .Case("ne", "{0} != {1}")
        .Case("slt", "{0} < {1}")
        .Case("sle", "{0} <= {1}")
        .Case("sgt", "{0} > {1}")
        .Case("sge", "{0} >= {1}")
        .Default("");
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return llvm::StringSwitch<StringRef>(stringifyEnum(compare.getPredicate()))
        .Case("oeq", "{0} == {1}")
        .Case("une", "{0} != {1}")
        .Case("olt", "{0} < {1}")
        .Case("ole", "{0} <= {1}")
        .Case("ogt", "{0} > {1}")
        .Case("oge", "{0} >= {1}")
        .Default("");
  return llvm::StringSwitch<StringRef>(op->getName().getStringRef())
      .Case("arith.addf", "{0} + {1}")
      .Case("arith.subf", "{0} - {1}")
      .Case("arith.mulf", "{0} * {1}")
      .Case("arith.divf", "math::divide({0}, {1})")
      .Case("arith.negf", "-({0})")
      .Case("arith.maxnumf", "math::max({0}, {1})")
      .Case("arith.minnumf", "math::min({0}, {1})")
      .Case("arith.addi", "int(u32({0}) + u32({1}))")
      .Case("arith.subi", "int(u32({0}) - u32({1}))")
      .Case("arith.muli", "int(u32({0}) * u32({1}))")
      .Case("arith.divsi", "{0} / {1}")
      .Case("arith.remsi", "{0} % {1}")
      .Case("arith.andi", "{0} & {1}")
      .Case("arith.ori", "{0} | {1}")
      .Case("arith.xori", "{0} ^ {1}")
      .Case("arith.fptosi", "math::toInt({0})")
      .Case("arith.sitofp", "float({0})")
      .Case("arith.select", "{0} ? {1} : {2}")
      .Case("math.absf", "math::abs({0})")
      .Case("math.cos", "math::cos({0})")
      .Case("math.exp", "math::exp({0})")
      .Case("math.fma", "math::fma({0}, {1}, {2})")
      .Case("math.log", "math::log({0})")
      .Case("math.log1p", "math::log1p({0})")
      .Case("math.rsqrt", "math::rsqrt({0})")
      .Case("math.sin", "math::sin({0})")
      .Case("math.tanh", "math::tanh({0})")
      .Case("dec.context", "float(args.context)")
      .Case("dec.token", "float(args.rows[row].token)")
      .Default("");
}

/// C++ would widen an i1 to 1, where MLIR's signed arithmetic takes it as -1.
static bool computesOnFlags(Operation *op) {
  return !isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SelectOp>(op) &&
         llvm::any_of(op->getOperandTypes(), [](Type type) { return type.isInteger(1); });
}

std::string printArithmetic(Operation *op, function_ref<std::string(Value)> printOperand) {
  if (auto position = dyn_cast<dec::PositionOp>(op))
    return fmt::format("float(args.ropePositions[row].axis[{}])", position.getAxis());
  const std::string name = op->getName().getStringRef().str();
  if (spelling(op).empty() || computesOnFlags(op))
    fail("a hook cannot hold this form of {}", name);
  // Any other could trap.
  if (APInt divisor; isa<arith::DivSIOp, arith::RemSIOp>(op) &&
                     !(matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) && divisor.sgt(0)))
    fail("in a hook, {} needs a positive constant as its divisor", name);
  std::array<std::string, 3> operands;
  for (OpOperand &operand : op->getOpOperands())
    operands.at(operand.getOperandNumber()) = printOperand(operand.get());
  return fmt::format(fmt::runtime(spelling(op).str()), operands[0], operands[1], operands[2]);
}

std::string printConstant(arith::ConstantOp op) {
  if (auto integer = dyn_cast<IntegerAttr>(op.getValue()))
    return op.getType().isInteger(1) ? fmt::format("{}", !integer.getValue().isZero())
                                     : std::to_string(integer.getValue().getSExtValue());
  const APFloat value = cast<FloatAttr>(op.getValue()).getValue();
  if (!value.isFinite())
    return fmt::format("math::asFloat({:#x}U)", value.bitcastToAPInt().getZExtValue());
  return fmt::format("{:#}F", value.convertToFloat());
}

const char *typeName(Type type) {
  return type.isF32() ? "float" : type.isInteger(1) ? "bool" : "int";
}

} // namespace mlxcel
