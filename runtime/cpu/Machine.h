// What Linux lets this process use.
#pragma once

#include "runtime/support/File.h"

#include <cstdint>
#include <vector>

namespace mlxcel::cpu {

/// The numbers of a physical core's hardware threads.
using Core = std::vector<int>;

class Machine {
public:
  /// `root` holds proc/ and sys/.
  explicit Machine(Path root = "/", std::vector<int> allowed = affinity());

  static std::vector<int> affinity();

  /// One for each allowed physical core, as far as the cgroup's quota pays for them.
  int defaultThreads() const;

  /// A core for each thread, or none. Pinning keeps two threads off one core's siblings, but a
  /// pinned thread cannot flee another program, so it is only for an idle machine with no quota.
  std::vector<Core> coresToPin(int threads) const;

  /// As much of `wanted` as the cgroup's limit leaves. The page cache counts as free.
  uint64_t withinMemoryLimit(uint64_t wanted) const;

private:
  std::vector<Core> cores() const;

  Path root;
  std::vector<int> allowed;
};

} // namespace mlxcel::cpu
