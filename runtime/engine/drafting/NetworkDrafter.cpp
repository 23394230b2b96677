#include "runtime/engine/drafting/NetworkDrafter.h"

#include "runtime/support/Error.h"

#include <algorithm>

namespace mlxcel::engine {
using Role = Entry::Port::Role;

NetworkDrafter::NetworkDrafter(Engine &engine)
    : engine(engine), style(DraftStyle(engine.plan().properties.at(DraftStyleProperty))),
      hidden(engine.plan().entry(Entry::Kind::Generate).port(Role::Hidden)),
      input(engine.plan()
                .entry(style == DraftStyle::Block ? Entry::Kind::DraftContext : Entry::Kind::Draft)
                .port(Role::DraftInput)),
      output(engine.plan().entry(Entry::Kind::Draft).port(Role::DraftOutput)) {}

const Program &NetworkDrafter::program(Entry::Kind entry, Mode mode, int rows) const {
  const Program *found = engine.plan().find(entry, mode, rows);
  if (!found)
    fail("the plan's drafter has no program for {} rows", rows);
  return *found;
}

/// Makes these rows of `buffer` the drafter's input.
void NetworkDrafter::feed(int buffer, int firstRow, int rows) {
  const uint64_t rowBytes = engine.plan().buffers[buffer].rowBytes;
  engine.executor().copy({input, 0}, {buffer, rowBytes * firstRow}, rowBytes * rows);
}

/// The rows that add the fresh hidden states to the drafter's cache. They must be run next.
Step NetworkDrafter::takeFreshRows(const DraftContext &context) {
  const int first = engine.cursor(context.sequence).drafted;
  feed(hidden, context.firstFreshRow, context.freshRows);
  engine.setDrafted(context.sequence, first + context.freshRows);
  return StepBuilder()
      .add({context.sequence, first}, context.tokens.last(context.freshRows))
      .step();
}

void NetworkDrafter::follow(const DraftContext &context) {
  if (style == DraftStyle::Borrowed || context.freshRows == 0)
    return;
  const Step step = takeFreshRows(context);
  engine.executor().submit(program(Entry::Kind::DraftContext, Mode::Prefill, step.size()), step);
}

std::vector<int32_t> NetworkDrafter::run(const Step &step) {
  engine.executor().submit(program(Entry::Kind::Draft, Mode::Decode, step.size()), step);
  return engine.executor().collect();
}

/// The last row of `step` gives the first draft, and each draft the next.
std::vector<int32_t> NetworkDrafter::chain(Step step, int count) {
  std::vector<int32_t> drafts{run(step).back()};
  while (int(drafts.size()) < count && drafts.back() != kernels::InvalidToken) {
    feed(output, step.size() - 1, 1);
    const Row last = step.rows.back();
    const int moves = style == DraftStyle::Chained;
    step = StepBuilder()
               .add({last.slot, last.position + moves}, drafts.back())
               .seeingUpTo(last.end + moves)
               .step();
    drafts.push_back(run(step).back());
  }
  return drafts;
}

std::vector<int32_t> NetworkDrafter::block(const DraftContext &context, int count) {
  follow(context);
  std::vector<int32_t> tokens(count + 1, int32_t(engine.plan().properties.at(DraftMaskProperty)));
  tokens.front() = context.tokens.back();
  const int first = engine.cursor(context.sequence).drafted;
  const std::vector<int32_t> sampled = run(
      StepBuilder().add({context.sequence, first}, tokens).seeingUpTo(first + count + 1).step());
  return {sampled.begin() + 1, sampled.end()};
}

std::vector<int32_t> NetworkDrafter::propose(const DraftContext &context, int count) {
  if (context.freshRows == 0)
    return {};
  // Its cache shares the model's pages, and is never ahead of them by more than the drafts.
  engine.require(context.sequence, engine.length(context.sequence) + count + 1);
  if (style == DraftStyle::Block)
    return block(context, count);
  if (style == DraftStyle::Chained)
    return chain(takeFreshRows(context), count);

  feed(hidden, context.firstFreshRow + context.freshRows - 1, 1);
  const int anchor = engine.length(context.sequence);
  return chain(StepBuilder()
                   .add({context.sequence, anchor}, context.tokens.back())
                   .seeingUpTo(anchor)
                   .step(),
               count);
}

} // namespace mlxcel::engine
