// How models share a device's memory. A model's caches grow as they fill, so the free memory says
// little: each model claims all that it may come to use, and then keeps within its claim.
#pragma once

#include "runtime/state/Budget.h"

#include <span>

namespace mlxcel::server {

/// Enough for the context that the model would have alone, and some more for other sequences and
/// earlier texts.
uint64_t bytesToClaim(const state::MemoryWishes &wishes, const state::MemoryOffer &offer);

/// Which of `claims` must go to free `missing` bytes, or all if that is not enough. Earlier ones go
/// first, but none that the later ones make needless.
std::vector<bool> chooseToUnload(std::span<const uint64_t> claims, uint64_t missing);

} // namespace mlxcel::server
