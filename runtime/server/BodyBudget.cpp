#include "runtime/server/BodyBudget.h"

namespace mlxcel::server {

BodyBudget::Share BodyBudget::take(size_t bytes, std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex);
  if (!freed.wait_for(lock, patience, [&] { return bytes <= left; }))
    return nullptr;
  left -= bytes;
  lock.unlock();
  return {this, [bytes](BodyBudget *budget) {
            const std::lock_guard returning(budget->mutex);
            budget->left += bytes;
            budget->freed.notify_all();
          }};
}

} // namespace mlxcel::server
