// What the thread pool hands to a CPU kernel besides its arguments.
//
// A phase's work is cut into equal shares, and a call does a run of them. Shares are fractions and
// not items, so a kernel may find out how many items it has when it runs. No result depends on how
// the shares are dealt.
#pragma once

#include "kernels/common/Arguments.h"

namespace mlxcel::kernels {

struct Range {
  int begin, end;

  /// The part that lies in [first, first + count), counted from `first`.
  MLXCEL_INLINE Range within(int first, int count) const {
    return {begin > first ? begin - first : 0, end - first < count ? end - first : count};
  }
};

struct Worker {
  Range shares;
  int shareCount;
  bool prefill;  // Both modes run the same code, which is then compiled once.
  void *scratch; // This thread's own. It keeps nothing from one call to the next.

  /// This call's part of `count` items.
  MLXCEL_INLINE Range items(int count) const {
    return {int(i64(count) * shares.begin / shareCount), int(i64(count) * shares.end / shareCount)};
  }
};

using KernelFunction = void (*)(const Arguments &, const Worker &);

} // namespace mlxcel::kernels
