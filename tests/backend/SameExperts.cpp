#include "tests/backend/SameExperts.h"

#include "ir/Scalars.h"

#include <fmt/core.h>

namespace mlxcel::reference {

using namespace dec;

SameExperts::SameExperts(Graph graph, const RigOptions &options)
    : witness(withChoicesGivenOut(std::move(graph)), options) {}

Graph SameExperts::withChoicesGivenOut(Graph graph) {
  for (EntryOp entry : graph.module.op().getOps<EntryOp>()) {
    // An entry with no output only fills state, and one more would make it another kind of entry.
    if (entry.getOps<OutputOp>().empty())
      continue;
    const std::string entryName = entry.getSymName().str();
    auto builder = mlir::OpBuilder::atBlockEnd(entry.getBody());
    for (Anchor op : llvm::to_vector(entry.getOps<Anchor>())) {
      if (!mlir::isa<TopKOp, TopRunsOp>(op))
        continue;
      const mlir::Value chosen = op->getResult(0);
      // An output is of floats.
      const mlir::Value ids =
          MapBuilder::build(builder, op.getLoc(), widthOf(chosen), [&](MapBuilder &map) {
            return apply("arith.sitofp", map.read(chosen));
          });
      std::vector<std::string> &names = choiceOutputs[entryName];
      names.push_back(fmt::format("choices of {} {}", entryName, names.size()));
      OutputOp::create(builder, op.getLoc(), names.back(), ids);
    }
  }
  return graph;
}

Table SameExperts::run(Mode mode, Rows rows, double tolerance, std::string_view entry) {
  if (!choiceOutputs.empty())
    witness.run(mode, rows, entry);
  Evaluator &evaluator = witness.evaluator;
  if (const auto names = choiceOutputs.find(std::string(entry)); names != choiceOutputs.end())
    for (const std::string &name : names->second)
      evaluator.givenChoices.push_back(witness.output(name, std::ssize(rows)));
  Table logits = evaluator.run(rows, entry);
  for (size_t row = 0; row < rows.size(); ++row)
    EXPECT_LE(evaluator.worstChoices[row], tolerance)
        << "the experts of row " << row << " of " << rows.size() << " in " << entry;
  return logits;
}

} // namespace mlxcel::reference
