#include "runtime/plan/Executor.h"

#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

namespace mlxcel {

Stash Executor::stash(std::span<const BufferSpan> from) {
  uint64_t total = 0;
  for (const BufferSpan &part : from)
    total += part.bytes;
  Stash made{std::vector<std::byte>(total)};
  std::span rest(made.bytes);
  for (const auto &[start, bytes] : from) {
    read(start, rest.first(bytes));
    rest = rest.subspan(bytes);
  }
  return made;
}

void Executor::restore(const Stash &stash, std::span<const BufferSpan> to) {
  std::span rest(stash.bytes);
  for (const auto &[start, bytes] : to) {
    write(start, rest.first(bytes));
    rest = rest.subspan(bytes);
  }
}

void Executor::makeRoomFor(const Plan &plan, const Program &program) {
  if (!program.ownScratch)
    return;
  const int buffer = program.ownScratch->buffer;
  if (!commit(buffer, plan.buffers[buffer].bytes))
    fail("a prompt of more than {} tokens needs another {} of the GPU's memory, which something "
         "else has taken",
         plan.usualPieceRows(), humanBytes(plan.buffers[buffer].bytes));
}

} // namespace mlxcel
