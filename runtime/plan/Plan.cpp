#include "runtime/plan/Plan.h"

#include "kernels/common/Arguments.h"
#include "runtime/plan/Vision.h"
#include "runtime/support/Error.h"

#include <algorithm>

namespace mlxcel {
namespace {

int indexWith(const std::vector<Buffer> &buffers, const auto &value, auto member) {
  const auto found = std::ranges::find(buffers, value, member);
  return found == buffers.end() ? -1 : int(found - buffers.begin());
}

} // namespace

Contract Contract::current() {
  return {.argumentBytes = sizeof(kernels::Arguments),
          .weightLayout = 1,
          .sequenceRows = kernels::UsualSequenceRows,
          .sampledStride = kernels::MaxStepRows,
          .mailboxWordsPerRow = kernels::MailboxWordsPerRow};
}

bool Share::isValidFor(int64_t count) const {
  if (!whole)
    return bounds.empty();
  if (bounds.empty() || bounds.size() % 2 || !std::ranges::is_sorted(bounds) ||
      bounds.front() < 0 || bounds.back() > whole)
    return false;
  for (size_t run = 0; run < bounds.size(); run += 2)
    count -= bounds[run + 1] - bounds[run];
  return count == 0;
}

std::vector<int64_t> Share::indices(int64_t count) const {
  const std::vector<int64_t> runs = whole ? bounds : std::vector<int64_t>{0, count};
  std::vector<int64_t> held;
  for (size_t run = 0; run + 1 < runs.size(); run += 2)
    for (int64_t index = runs[run]; index < runs[run + 1]; ++index)
      held.push_back(index);
  return held;
}

TensorSlice TensorSlice::whole() const {
  return {.checkpoint = checkpoint,
          .tensor = tensor,
          .format = format,
          .experts = expertShare ? expertShare.whole : experts,
          .firstRow = firstRow,
          .rows = rowShare ? rowShare.whole : rows,
          .columns = columnShare ? columnShare.whole : columns,
          .transposed = transposed};
}

uint64_t StateLayout::slotBytes(int positions) const {
  return kind == Kind::Paged  ? 0
         : kind == Kind::Flat ? bytes * kernels::blocksOf(positions)
                              : bytes;
}

uint64_t Buffer::totalBytes(Capacity capacity) const {
  if (isPaged())
    return state.bytes * capacity.pages;
  if (kind == Kind::State)
    return state.slotBytes(capacity.context) * capacity.slots;
  return kind == Kind::Snapshots ? capacity.snapshotBytes : bytes;
}

int Entry::port(Port::Role role) const {
  for (const std::vector<Port> *ports : {&inputs, &outputs})
    if (const auto found = std::ranges::find(*ports, role, &Port::role); found != ports->end())
      return found->buffer;
  return -1;
}

const Program *Plan::find(Entry::Kind entry, Mode mode, int rows) const {
  const Program *best = nullptr;
  for (const Program &program : programs)
    if (program.entry == entry && program.mode == mode && program.rows >= rows &&
        (!best || program.rows < best->rows))
      best = &program;
  return best;
}

int Plan::ranks() const {
  const auto found = properties.find(RanksProperty);
  return found == properties.end() ? 1 : int(found->second);
}

int Plan::usualPieceRows() const {
  int most = 0;
  for (const Program &program : programs)
    if (program.entry == Entry::Kind::Generate && program.mode == Mode::Prefill &&
        !program.ownScratch)
      most = std::max(most, program.rows);
  return most;
}

void Plan::dropLongPieces() {
  std::erase_if(programs, [](const Program &program) { return program.ownScratch.has_value(); });
  for (Buffer &buffer : buffers)
    if (buffer.role == Buffer::Role::LongPieces)
      buffer.bytes = 0;
}

int Plan::wholePictureRows() const {
  const auto found = properties.find(WholePictureRowsProperty);
  return found == properties.end() ? 0 : int(std::clamp<int64_t>(found->second, 0, 1 << 16));
}

int Plan::mostRows(Entry::Kind entry, Mode mode) const {
  int rows = 0;
  for (const Program &program : programs)
    if (program.entry == entry && program.mode == mode)
      rows = std::max(rows, program.rows);
  return rows;
}

const Entry &Plan::entry(Entry::Kind kind) const {
  const auto found = std::ranges::find(entries, kind, &Entry::kind);
  if (found == entries.end())
    fail("the plan has no entry that {}", kind == Entry::Kind::Generate ? "generates" : "drafts");
  return *found;
}

int Plan::findBuffer(std::string_view name) const {
  return indexWith(buffers, name, &Buffer::name);
}
int Plan::findBuffer(Buffer::Role role) const { return indexWith(buffers, role, &Buffer::role); }
int Plan::findBuffer(Buffer::Kind kind) const { return indexWith(buffers, kind, &Buffer::kind); }

uint64_t Plan::pageBytes() const {
  uint64_t bytes = 0;
  for (const Buffer &buffer : buffers)
    bytes += buffer.isPaged() ? buffer.state.bytes : 0;
  return bytes;
}

uint64_t Plan::snapshotBytes(int positions) const {
  uint64_t bytes = 0;
  for (const Buffer &buffer : buffers)
    if (buffer.kind == Buffer::Kind::State && buffer.role == Buffer::Role::Model)
      bytes += buffer.state.slotBytes(positions);
  return bytes;
}

void Plan::addEngineBuffers() {
  buffers.push_back({.kind = Buffer::Kind::State,
                     .name = "page table",
                     .state = {.kind = StateLayout::Kind::Flat, .bytes = sizeof(int)},
                     .role = Buffer::Role::PageTable});
  buffers.push_back({.kind = Buffer::Kind::Snapshots, .name = "snapshots"});
}

} // namespace mlxcel
