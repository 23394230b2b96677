// Runs unfused IR one op at a time, in float64. It shares nothing with the passes or the kernels,
// so it is what they are compared with.
#pragma once

#include "ir/Module.h"
#include "runtime/plan/Plan.h"
#include "tests/reference/Definitions.h"

#include <deque>

namespace mlxcel {
class Checkpoint;
} // namespace mlxcel

namespace mlxcel::reference {

class Evaluator {
public:
  /// The checkpoints must outlive it.
  Evaluator(IrModule module, std::vector<const Checkpoint *> checkpoints);

  /// Runs one step and gives its logits, if it has any. It draws nothing.
  Table run(Rows rows, std::string_view entry = MainEntry);

  int64_t property(std::string_view name) const;

  /// What `dec.context` gives.
  int context = 256;
  /// What `dec.extend_head` takes every row's text to hold.
  std::vector<int> recentTokens;
  /// The entries' inputs and outputs.
  std::map<std::string, Table> exchange;
  /// For each row of the last step, the token with the best score.
  std::vector<int> likeliest;
  /// Ids for the next step's `top_k` and `top_runs` to take, in their order, in place of their own
  /// choices.
  std::deque<Table> givenChoices;
  /// For each row of the last step, the largest of its `choiceErrors`.
  std::vector<double> worstChoices;

private:
  class Step;

  IrModule module;
  std::vector<const Checkpoint *> checkpoints;
  std::map<const void *, Matrix> matrices; // By the op that names them.
  std::map<std::string, Memories> states;
};

} // namespace mlxcel::reference
