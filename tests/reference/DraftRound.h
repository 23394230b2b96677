// One round of a Chained or Block drafter, driven as runtime/plan/Drafting.h says.
#pragma once

#include "runtime/plan/Drafting.h"
#include "runtime/plan/Plan.h"
#include "tests/reference/Definitions.h"

#include <optional>

namespace mlxcel::reference {

/// The drafts that follow `text`, whose last token is the anchor. With a mask token they come as a
/// block. `runner` is a `Rig`, or like one.
template <typename Runner>
std::vector<int> draftsAfter(Runner &runner, std::span<const int> text, int count,
                             std::optional<int> mask) {
  const int anchor = int(text.size()) - 1;
  runner.run(Mode::Prefill, rowsOf(text.first(anchor)), MainEntry);
  const Table hidden = runner.output(HiddenBuffer, anchor);
  const int shown = mask ? anchor : anchor - 1;
  runner.setInput(DraftInputBuffer, hidden);
  runner.run(Mode::Prefill, rowsOf(text.subspan(1, shown)), DraftContextEntry);

  if (mask) {
    std::vector<int> block(count + 1, *mask);
    block.front() = text.back();
    std::vector<Row> rows = rowsOf(block, anchor);
    for (Row &row : rows)
      row.end = anchor + count + 1;
    runner.run(Mode::Decode, rows, DraftEntry);
    return {runner.sampled.begin() + 1, runner.sampled.end()};
  }
  std::vector<int> drafts;
  for (int made = 0; made < count; ++made) {
    runner.setInput(DraftInputBuffer,
                    made ? runner.output(DraftOutputBuffer, 1) : hidden.rowsFrom(shown, 1));
    const std::vector<int> token = {made ? drafts.back() : text.back()};
    runner.run(Mode::Decode, rowsOf(token, shown + made), DraftEntry);
    drafts.push_back(runner.sampled.front());
  }
  return drafts;
}

} // namespace mlxcel::reference
