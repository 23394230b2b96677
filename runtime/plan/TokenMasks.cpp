#include "runtime/plan/TokenMasks.h"

#include "kernels/common/Sampling.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <atomic>

namespace mlxcel {

TokenMasks::TokenMasks(const Plan &plan) : rows(plan.contract.sampledStride) {
  const bool takesMasks = size_t(plan.contract.argumentBytes) > offsetof(kernels::Arguments, masks);
  for (const Entry &entry : plan.entries)
    if (const int logits = entry.port(Entry::Port::Role::Logits); takesMasks && logits >= 0)
      words = kernels::maskWords(int(plan.buffers[logits].rowBytes / sizeof(float)));
}

uint64_t TokenMasks::boardBytes() const {
  return sizeof(kernels::MaskBoard) + rows * words * sizeof(uint32_t);
}

bool TokenMasks::post(std::byte *memory, std::span<const TokenMask> masks, int ticket) const {
  if (!areTaken() || masks.size() > rows)
    fail("this program takes no token mask for {} rows", masks.size());
  auto &board = *reinterpret_cast<kernels::MaskBoard *>(memory);
  for (uint32_t *to = board.words(); const TokenMask &mask : masks) {
    if (!mask.empty() && mask.size() != words)
      fail("a token mask has {} words, not {}", words, mask.size());
    to = mask.empty() ? std::fill_n(to, words, ~0U) : std::ranges::copy(mask, to).out;
  }
  for (kernels::MaskBoard::Flag &flag : board.flags)
    std::atomic_ref(flag.ticket).store(ticket, std::memory_order_release);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return !std::atomic_ref(board.gaveUp).exchange(0);
}

} // namespace mlxcel
