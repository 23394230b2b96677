#include "runtime/cpu/Machine.h"

#include "runtime/support/Cgroups.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace mlxcel::cpu {

Machine::Machine(Path root, std::vector<int> allowed)
    : root(std::move(root)), allowed(std::move(allowed)) {}

std::vector<int> Machine::affinity() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) != 0)
    return {0};
  std::vector<int> allowed;
  for (int number = 0; number < CPU_SETSIZE; ++number)
    if (CPU_ISSET(number, &set))
      allowed.push_back(number);
  return allowed;
}

std::vector<Core> Machine::cores() const {
  std::map<int, Core> byFirstSibling;
  for (const int number : allowed) {
    const Path folder = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(number));
    const auto first = numberIn(folder / "topology/thread_siblings_list");
    byFirstSibling[int(first.value_or(number))].push_back(number);
  }
  std::vector<Core> cores;
  cores.reserve(byFirstSibling.size());
  for (auto &[first, core] : byFirstSibling)
    cores.push_back(std::move(core));
  return cores;
}

int Machine::defaultThreads() const {
  // Rounding down, as threads that outrun a quota are all stopped until its next period.
  return std::max(1, int(std::min(double(cores().size()), cgroupCores(root).value_or(HUGE_VAL))));
}

std::vector<Core> Machine::coresToPin(int threads) const {
  std::vector<Core> all = cores();
  const bool hasSiblings = all.size() < allowed.size();
  const bool idle = numberIn(root / "proc/loadavg", 3).value_or(HUGE_VAL) <= 2; // "running/total"
  if (!hasSiblings || !idle || cgroupCores(root) || threads != int(all.size()))
    all.clear();
  return all;
}

uint64_t Machine::withinMemoryLimit(uint64_t wanted) const {
  return withinCgroupMemory(wanted, root);
}

} // namespace mlxcel::cpu
