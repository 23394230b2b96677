#include "runtime/server/pool/Room.h"

namespace mlxcel::server {

uint64_t bytesToClaim(const state::MemoryWishes &wishes, const state::MemoryOffer &offer) {
  const uint64_t least = state::bytesForContext({.context = 1, .slots = wishes.slots}, offer);
  const uint64_t withContext =
      wishes.stateBytes ? least + *wishes.stateBytes : state::bytesForContext(wishes, offer);
  return withContext + least / 4 + (offer.isShared ? wishes.cacheRam.value_or(0) : 0);
}

std::vector<bool> chooseToUnload(std::span<const uint64_t> claims, uint64_t missing) {
  std::vector<bool> goes(claims.size());
  uint64_t freed = 0;
  size_t count = 0;
  for (; count < claims.size() && freed < missing; ++count) {
    goes[count] = true;
    freed += claims[count];
  }
  while (count--)
    if (freed - claims[count] >= missing) {
      goes[count] = false;
      freed -= claims[count];
    }
  return goes;
}

} // namespace mlxcel::server
