#include "runtime/server/BodyBudget.h"

namespace mlxcel::server {

std::shared_ptr<BodyBudget::Share> BodyBudget::take(size_t bytes,
                                                    std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex);
  if (!freed.wait_for(lock, patience, [&] { return bytes <= left; }))
    return nullptr;
  auto share = std::make_shared<Share>(*this, bytes);
  left -= bytes;
  return share;
}

void BodyBudget::Share::shrinkTo(size_t kept) {
  const std::lock_guard lock(budget.mutex);
  if (kept >= bytes)
    return;
  budget.left += bytes - kept;
  bytes = kept;
  budget.freed.notify_all();
}

} // namespace mlxcel::server
