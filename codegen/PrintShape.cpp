#include "codegen/PrintShape.h"

#include "kernels/common/Arguments.h"

#include <fmt/core.h>

namespace mlxcel {
namespace {

std::string hook(const std::optional<HookShape> &shape) {
  return shape ? fmt::format("Hook{}", shape->id) : "Absent";
}

std::string print(const MapShape &shape, const Target &) {
  return fmt::format("MapShape<{}>", hook(shape.body));
}

std::string print(const GatherShape &shape, const Target &) {
  return fmt::format("GatherShape<{}, {}, {}, {}>", shape.format.decoder(), shape.tableOperand,
                     shape.rows, hook(shape.epilogue));
}

std::string print(const HashGatherShape &shape, const Target &) {
  return fmt::format("HashGatherShape<{}, {}, {}, {}, {}, {}, {}, {}>", hook(shape.input),
                     hook(shape.epilogue), shape.tableOperand, shape.rows, shape.heads,
                     shape.multipliersOperand, shape.sizesOperand, shape.offsetsOperand);
}

std::string print(const TopKShape &shape, const Target &) {
  return fmt::format("TopKShape<{}, {}, {}, {}, {}>", hook(shape.input), shape.count, shape.softmax,
                     shape.idsOperand, shape.valuesOperand);
}

std::string print(const MatmulShape &shape, const Target &target) {
  constexpr const char *Routings[] = {"No", "Each", "Summed"};
  std::string inputs, parts;
  for (const HookShape &input : shape.inputs)
    inputs += (inputs.empty() ? "" : ", ") + hook(input);
  for (const MatmulPart &part : shape.parts) {
    parts += ",\n    Part<" + hook(part.epilogue);
    for (const MatmulTerm &term : part.terms)
      parts += fmt::format(", Term<{}, {}, {}, {}, {}, {}, Routed::{}, {}>", term.format.decoder(),
                           term.weightOperand, term.experts, term.rows, term.columns, term.input,
                           Routings[int(term.routing)], term.heads);
    parts += ">";
  }
  const std::string routing =
      shape.topK     ? print(*shape.topK, target)
      : shape.chosen ? fmt::format("StoredRouting<{}, {}>", shape.chosen, shape.idsOperand)
                     : "NoRouting";
  return fmt::format("MatmulShape<List<{}>, {}{}>", inputs, routing, parts);
}

std::string print(const TopRunsShape &shape, const Target &) {
  return fmt::format("TopRunsShape<{}, {}, {}, {}, {}, {}>", hook(shape.query), hook(shape.key),
                     shape.keysOperand, shape.idsOperand, shape.count, shape.span);
}

std::string print(const AttentionShape &shape, const Target &target) {
  return fmt::format(
      "AttentionShape<{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, SoftmaxShape<{}, {}, {}>, "
      "RunsShape<{}, {}, {}>>",
      hook(shape.query), hook(shape.key), hook(shape.value), hook(shape.epilogue),
      shape.cacheOperand, shape.cacheBits, shape.sides, shape.heads, shape.kvHeads, shape.headSize,
      shape.window, kernels::ringBlocks(shape.window, target.prefillRows),
      shape.hasScore ? "ScoreHook" : "Absent", shape.hasMask ? "MaskHook" : "Absent",
      shape.sinksOperand, shape.runsOperand, shape.runs, shape.span);
}

std::string print(const RecurrenceShape &shape, const Target &) {
  return fmt::format("RecurrenceShape<{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}>",
                     hook(shape.query), hook(shape.key), hook(shape.value), hook(shape.decay),
                     hook(shape.rate), hook(shape.epilogue), shape.stateOperand, shape.keyHeads,
                     shape.heads, shape.keySize, shape.valueSize, shape.tiledHeads);
}

std::string print(const SampleShape &shape, const Target &) {
  return fmt::format("SampleShape<{}, {}, {}, {}>", shape.logitsOperand, shape.vocabulary,
                     shape.settingsOperand, shape.tokensOperand);
}

} // namespace

std::string printShape(const KernelShape &shape, const Target &target) {
  return std::visit([&](const auto &anchor) { return print(anchor, target); }, shape);
}

} // namespace mlxcel
