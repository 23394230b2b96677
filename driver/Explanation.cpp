#include "driver/Explanation.h"

#include "runtime/support/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace mlxcel {
namespace {

/// A result of another layer than `layer` says which, since names repeat from layer to layer.
std::string equationOf(const FusionRecord &record, const RecordedOp &op, const std::string &layer) {
  const auto nameOf = [&](const RecordedOp &producer) {
    return '%' + printable(producer.result) +
           (producer.layer == layer ? "" : " of " + printable(producer.layer));
  };
  std::vector<std::string> operands;
  operands.reserve(op.operands.size());
  for (const RecordedOp::Operand &operand : op.operands)
    operands.push_back(operand.op < 0 ? printable(operand.source) : nameOf(record.ops[operand.op]));
  return fmt::format("{} = {}({})", nameOf(op), printable(op.name), join(operands, ", "));
}

ExplainedKernel explainFirstLaunch(const FusionRecord &record, const RecordedLaunch &launch) {
  ExplainedKernel kernel{launch.kernel, layerOf(record, launch)};
  for (const auto &[op, role] : launch.members)
    kernel.ops.push_back({role, equationOf(record, record.ops[op], kernel.layer)});
  return kernel;
}

void addRefusals(ExplainedKernel &kernel, const FusionRecord &record,
                 const RecordedLaunch &launch) {
  // Other ops may flatten to the same kernel, and then do not pair up with the first launch's.
  if (launch.members.size() != kernel.ops.size())
    return;
  for (size_t index = 0; index < kernel.ops.size(); ++index) {
    std::vector<std::string> &known = kernel.ops[index].refusals;
    for (const std::string &refusal : record.ops[launch.members[index].op].refusals)
      if (std::ranges::find(known, refusal) == known.end())
        known.push_back(refusal);
  }
}

} // namespace

const std::string &layerOf(const FusionRecord &record, const RecordedLaunch &launch) {
  return record.ops[launch.members.back().op].layer;
}

std::vector<ExplainedKernel> explainKernels(const FusionRecord &record) {
  std::vector<ExplainedKernel> kernels;
  for (const RecordedLaunch &launch : record.launches) {
    auto kernel = std::ranges::find(kernels, launch.kernel, &ExplainedKernel::name);
    if (kernel == kernels.end())
      kernel = kernels.insert(kernel, explainFirstLaunch(record, launch));
    ++kernel->launches;
    addRefusals(*kernel, record, launch);
  }
  return kernels;
}

std::string explanationAsText(const FusionRecord &record) {
  std::string text;
  for (const ExplainedKernel &kernel : explainKernels(record)) {
    text += fmt::format("{}: {} launch{}", kernel.name, kernel.launches,
                        kernel.launches == 1 ? "" : "es");
    if (!kernel.layer.empty())
      text += (kernel.launches == 1 ? ", in " : ", the first in ") + printable(kernel.layer);
    text += '\n';
    for (const ExplainedOp &op : kernel.ops) {
      text += fmt::format("  {:10}  {}\n", op.role, op.equation);
      for (const std::string &refusal : op.refusals)
        text += fmt::format("  {:10}    {}\n", "", refusal);
    }
    text += '\n';
  }
  return text;
}

} // namespace mlxcel
