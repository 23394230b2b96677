#include "runtime/engine/drafting/NetworkDrafter.h"

#include "runtime/support/Error.h"

#include <algorithm>

namespace mlxcel {
namespace {

std::vector<Row> rowsAt(Sequence sequence, int first, std::span<const int32_t> tokens) {
  std::vector<Row> rows;
  for (int position = first; const int32_t token : tokens) {
    rows.push_back({token, sequence, position, first, position + 1});
    ++position;
  }
  return rows;
}

} // namespace

NetworkDrafter::NetworkDrafter(Engine &engine)
    : engine(engine), style(DraftStyle(engine.plan().properties.at(DraftStyleProperty))),
      hidden(engine.plan().findBuffer(HiddenBuffer)),
      input(engine.plan().findBuffer(DraftInputBuffer)),
      output(engine.plan().findBuffer(DraftOutputBuffer)) {}

const Program &NetworkDrafter::program(const char *entry, Mode mode, size_t rows) const {
  const Program *found = engine.plan().find(entry, mode, int(rows));
  if (!found)
    fail("the plan has no '{}' program for {} rows", entry, rows);
  return *found;
}

/// Makes these rows of `buffer` the drafter's input.
void NetworkDrafter::feed(int buffer, int firstRow, int rows) {
  const uint64_t rowBytes = engine.plan().buffers[buffer].rowBytes;
  engine.executor().copy({input, 0}, {buffer, rowBytes * firstRow}, rowBytes * rows);
}

/// The rows that add the fresh hidden states to the drafter's cache. They must be run next.
std::vector<Row> NetworkDrafter::takeFreshRows(const DraftContext &context) {
  const int first = engine.cursor(context.sequence).drafted;
  feed(hidden, 0, context.freshRows);
  engine.setDrafted(context.sequence, first + context.freshRows);
  return rowsAt(context.sequence, first, context.tokens.last(context.freshRows));
}

void NetworkDrafter::follow(const DraftContext &context) {
  if (style == DraftStyle::Borrowed || context.freshRows == 0)
    return;
  const std::vector<Row> rows = takeFreshRows(context);
  engine.executor().submit(program(DraftContextEntry, Mode::Prefill, rows.size()), rows);
}

std::vector<int32_t> NetworkDrafter::run(std::span<const Row> rows) {
  engine.executor().submit(program(DraftEntry, Mode::Decode, rows.size()), rows);
  return engine.executor().collect();
}

/// The last of `rows` gives the first draft, and each draft the next.
std::vector<int32_t> NetworkDrafter::chain(std::vector<Row> rows, int count) {
  std::vector<int32_t> drafts{run(rows).back()};
  while (int(drafts.size()) < count && drafts.back() != kernels::InvalidToken) {
    feed(output, int(rows.size()) - 1, 1);
    Row next = rows.back();
    next.token = drafts.back();
    if (style == DraftStyle::Chained) {
      next.first = ++next.position;
      ++next.end;
    }
    rows = {next};
    drafts.push_back(run(rows).back());
  }
  return drafts;
}

std::vector<int32_t> NetworkDrafter::block(const DraftContext &context, int count) {
  follow(context);
  std::vector<int32_t> tokens(count + 1, int32_t(engine.plan().properties.at(DraftMaskProperty)));
  tokens.front() = context.tokens.back();
  std::vector<Row> rows = rowsAt(context.sequence, engine.cursor(context.sequence).drafted, tokens);
  for (Row &row : rows)
    row.end = rows.back().position + 1;
  const std::vector<int32_t> sampled = run(rows);
  return {sampled.begin() + 1, sampled.end()};
}

std::vector<int32_t> NetworkDrafter::propose(const DraftContext &context, int count) {
  if (context.freshRows == 0)
    return {};
  if (style == DraftStyle::Block)
    return block(context, count);
  if (style == DraftStyle::Chained)
    return chain(takeFreshRows(context), count);

  feed(hidden, context.freshRows - 1, 1);
  const int anchor = engine.length(context.sequence);
  return chain({{context.tokens.back(), context.sequence, anchor, anchor, anchor}}, count);
}

} // namespace mlxcel
