#include "runtime/plan/Plan.h"

#include "kernels/common/Arguments.h"

namespace mlxcel {

uint64_t Buffer::slotBytes(int context) const {
  const uint64_t blocks = (uint64_t(context) + kernels::CacheBlock - 1) / kernels::CacheBlock;
  return bytes + bytesPerBlock * blocks;
}

uint64_t Buffer::totalBytes(Capacity capacity) const {
  return kind == Kind::State ? slotBytes(capacity.context) * capacity.slots : bytes;
}

const Program *Plan::find(std::string_view entry, Mode mode, int rows) const {
  const Program *best = nullptr;
  for (const Program &program : programs)
    if (program.entry == entry && program.mode == mode && program.rows >= rows &&
        (!best || program.rows < best->rows))
      best = &program;
  return best;
}

int Plan::findBuffer(std::string_view name) const {
  for (size_t index = 0; index < buffers.size(); ++index)
    if (buffers[index].name == name)
      return int(index);
  return -1;
}

} // namespace mlxcel
