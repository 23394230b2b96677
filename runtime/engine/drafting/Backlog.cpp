#include "runtime/engine/drafting/Backlog.h"

#include <algorithm>

namespace mlxcel::engine {
using Role = Entry::Port::Role;

Backlog::Backlog(Engine &engine, DraftStyle style)
    : engine(engine), hasCache(style != DraftStyle::Borrowed),
      hidden(engine.plan().entry(Entry::Kind::Generate).port(Role::Hidden)),
      input(engine.plan()
                .entry(hasCache ? Entry::Kind::DraftContext : Entry::Kind::Draft)
                .port(Role::DraftInput)),
      rowBytes(engine.plan().buffers.at(hidden).rowBytes),
      halfRows(engine.plan().mostRows(Entry::Kind::DraftContext, Mode::Prefill) / 2), end(halfRows),
      waiting(engine.slots()), proposals(engine.slots()) {}

void Backlog::forget(Sequence sequence) {
  waiting[sequence].clear();
  proposals[sequence].clear();
}

void Backlog::feed(int buffer, int firstRow, int rows, int inputRow) {
  engine.executor().copy({input, rowBytes * inputRow}, {buffer, rowBytes * firstRow},
                         rowBytes * rows);
}

/// Adds the rows that were just fed to the drafter's cache.
void Backlog::remember(Sequence sequence, std::span<const int32_t> nextTokens) {
  const int first = engine.cursor(sequence).drafted, rows = int(nextTokens.size());
  engine.setDrafted(sequence, first + rows);
  engine.executor().submit(engine.program(Mode::Prefill, rows, Entry::Kind::DraftContext),
                           StepBuilder().add({sequence, first}, nextTokens).step());
}

void Backlog::dropLastStep() {
  if (!hasCache)
    for (std::vector<WaitingRow> &rows : waiting)
      rows.clear();
}

void Backlog::followPiece(const DraftContext &context, int rows) {
  if (!hasCache)
    return dropLastStep();
  catchUp(context.sequence);
  for (int first = 0; first < rows; first += halfRows) {
    const int count = std::min(halfRows, rows - first);
    feed(hidden, first, count, 0);
    remember(context.sequence, context.tokens.last(rows).subspan(first, count));
  }
}

void Backlog::makeRoom() {
  for (Sequence sequence = 0; sequence < engine.slots(); ++sequence)
    catchUp(sequence);
  end = halfRows;
}

void Backlog::keepStep(Executor &executor, int firstRow, int rows) {
  if (!hasCache) {
    lastStep = firstRow;
    return dropLastStep();
  }
  if (std::ranges::all_of(waiting, &std::vector<WaitingRow>::empty))
    end = halfRows;
  executor.copy({input, rowBytes * end}, {hidden, rowBytes * firstRow}, rowBytes * rows);
  lastStep = std::exchange(end, end + rows);
}

void Backlog::followRows(const DraftContext &context, std::span<const int> rows) {
  proposals[context.sequence].clear();
  for (auto row = rows.begin(); const int32_t token : context.tokens.last(rows.size()))
    waiting[context.sequence].push_back({lastStep + *row++, token});
}

void Backlog::leave(Sequence sequence, int rows) {
  const int surplus = rowsOf(sequence) - rows;
  if (surplus <= 0)
    return;
  if (hasCache)
    remember(sequence, take(sequence, surplus, 0));
  else
    waiting[sequence].erase(waiting[sequence].begin(), waiting[sequence].begin() + surplus);
}

std::vector<int32_t> Backlog::take(Sequence sequence, int rows, int inputRow) {
  std::vector<WaitingRow> &own = waiting[sequence];
  std::vector<int32_t> nextTokens;
  // One copy for each run of adjacent places.
  for (int row = 0, first = 0; row < rows; ++row) {
    nextTokens.push_back(own[row].nextToken);
    if (row + 1 < rows && own[row + 1].place == own[row].place + 1)
      continue;
    feed(hasCache ? input : hidden, own[first].place, row + 1 - first, inputRow + first);
    first = row + 1;
  }
  own.erase(own.begin(), own.begin() + rows);
  return nextTokens;
}

} // namespace mlxcel::engine
