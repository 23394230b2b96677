// The evaluator, made to use the experts, and the runs of sparse attention, that the device
// chooses.
//
// Rounding may flip a near tie between experts, after which the two would compute different things.
// So the choice is checked by itself, and the arithmetic given the choice. A plan keeps its choices
// nowhere, so they come from a second plan that also gives them out. The plan under test stays as
// users get it.
#pragma once

#include "tests/backend/Rig.h"

namespace mlxcel::reference {

class SameExperts {
public:
  /// The graph and the options are those of the rig under test.
  SameExperts(Graph graph, const RigOptions &options);

  void setInput(const std::string &name, const Table &values) { witness.setInput(name, values); }
  /// Follows a step of the rig under test, and gives the evaluator's logits. The test fails if a
  /// choice is off by more than `tolerance`: see `choiceErrors`.
  Table run(Mode mode, Rows rows, double tolerance, std::string_view entry = MainEntry);
  const Table &output(const std::string &name) const { return witness.evaluator.exchange.at(name); }

private:
  Graph withChoicesGivenOut(Graph graph);

  std::map<std::string, std::vector<std::string>> choiceOutputs; // By entry, in its order.
  Rig witness;
};

} // namespace mlxcel::reference
