#include "codegen/PrintPairHooks.h"

#include "codegen/PrintIndex.h"
#include "codegen/PrintScalar.h"

#include <fmt/core.h>

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {

static std::string printPairHook(const char *name, Region &region, int64_t heads,
                                 const OperandNames &operands) {
  if (region.empty())
    return "";
  DenseMap<Value, std::string> names;
  const auto nameOf = [&](Value value) { return names.lookup(value); };

  constexpr const char *ArgumentNames[] = {"head", "query", "key", "product"};
  std::string parameters;
  for (auto [argument, argumentName] : llvm::zip(region.getArguments(), ArgumentNames)) {
    names[argument] = argumentName;
    parameters += fmt::format(", {} {}", typeName(argument.getType()), argumentName);
  }

  // Index maps are printed in terms of these two.
  std::string body = "    [[maybe_unused]] const int column = head, lane = 0;\n";
  int count = 0;
  for (Operation &op : region.front().without_terminator()) {
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      names[constant] = printConstant(constant);
      continue;
    }
    auto read = dyn_cast<ReadOp>(op);
    const std::string definition =
        read ? operands.element(read.getTensor(), printIndex(read.getColumns()))
             : printArithmetic(&op, nameOf);
    const Value result = op.getResult(0);
    names[result] = fmt::format("{}_{}", op.getName().stripDialect().str(), count++);
    body += fmt::format("    const {} {} = {};\n", typeName(result.getType()), nameOf(result),
                        definition);
  }

  const Value yielded = region.front().back().getOperand(0);
  return fmt::format("struct {} {{\n"
                     "  static constexpr int Width = {};\n"
                     "  static MLXCEL_INLINE {} value(const Arguments &args{}) {{\n"
                     "{}    return {};\n  }}\n}};\n",
                     name, heads, typeName(yielded.getType()), parameters, body, nameOf(yielded));
}

std::string printPairHooks(KernelOp kernel, const OperandNames &operands) {
  std::string text;
  for (AttentionOp op : kernel.getOps<AttentionOp>()) {
    text += printPairHook("ScoreHook", op.getScore(), op.getHeads(), operands);
    text += printPairHook("MaskHook", op.getMask(), op.getHeads(), operands);
  }
  return text;
}

} // namespace mlxcel
