#pragma once

#include "runtime/engine/drafting/Drafter.h"
#include "runtime/plan/Drafting.h"

namespace mlxcel::engine {

/// Runs the drafter that was compiled with the model, as runtime/plan/Drafting.h describes.
///
/// Rows that it was not shown leave no hole in its cache. It numbers the rows that it has, so to it
/// the text merely lacks a passage, which costs some acceptance for a few rounds.
class NetworkDrafter : public Drafter {
public:
  /// The engine's plan must have a drafter.
  explicit NetworkDrafter(Engine &engine);

  void follow(const DraftContext &context) override;
  std::vector<int32_t> propose(const DraftContext &context, int count) override;

private:
  const Program &program(Entry::Kind entry, Mode mode, int rows) const;
  void feed(int buffer, int firstRow, int rows);
  Step takeFreshRows(const DraftContext &context);
  std::vector<int32_t> run(const Step &step);
  std::vector<int32_t> chain(Step step, int count);
  std::vector<int32_t> block(const DraftContext &context, int count);

  Engine &engine;
  DraftStyle style;
  int hidden, input, output;
};

} // namespace mlxcel::engine
