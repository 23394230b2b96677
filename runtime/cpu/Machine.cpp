#include "runtime/cpu/Machine.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>

namespace mlxcel::cpu {
namespace {

/// Word `index` of a file. Nothing when the file is missing or the word is no number, as in "max".
std::optional<double> numberIn(const Path &path, int index = 0) {
  std::ifstream file(path);
  std::string skipped;
  for (; index > 0; --index)
    file >> skipped;
  double number = 0;
  return file >> number && number >= 0 ? std::optional(number) : std::nullopt;
}

std::optional<double> numberAfter(const Path &path, std::string_view key) {
  std::ifstream file(path);
  double number = 0;
  for (std::string word; file >> word;)
    if (word == key && file >> number)
      return number;
  return std::nullopt;
}

} // namespace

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

std::vector<Path> Machine::cgroups(std::string_view controller) const {
  std::vector<Path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  // "0::/path" in version 2, and "4:cpu,cpuacct:/path" in version 1.
  for (std::string line; std::getline(file, line);) {
    const size_t first = line.find(':') + 1, second = line.find(':', first);
    if (second == std::string::npos)
      continue;
    const std::string names = line.substr(first, second - first);
    if (!names.empty() &&
        ("," + names + ",").find("," + std::string(controller) + ",") == std::string::npos)
      continue;
    Path folder = root / "sys/fs/cgroup" / (names.empty() ? "" : controller);
    folders.push_back(folder);
    for (const Path &part : Path(line.substr(second + 1)).relative_path())
      folders.push_back(folder /= part);
  }
  return folders;
}

std::optional<double> Machine::quota() const {
  std::optional<double> least;
  const auto consider = [&](std::optional<double> time, std::optional<double> period) {
    if (time && period > 0)
      least = std::min(*time / *period, least.value_or(HUGE_VAL));
  };
  for (const Path &folder : cgroups("cpu")) {
    consider(numberIn(folder / "cpu.max"), numberIn(folder / "cpu.max", 1));
    consider(numberIn(folder / "cpu.cfs_quota_us"), numberIn(folder / "cpu.cfs_period_us"));
  }
  return least;
}

int Machine::defaultThreads() const {
  // Rounding down, as threads that outrun a quota are all stopped until its next period.
  return std::max(1, int(std::min(double(cores().size()), quota().value_or(HUGE_VAL))));
}

std::vector<Core> Machine::coresToPin(int threads) const {
  std::vector<Core> all = cores();
  const bool hasSiblings = all.size() < allowed.size();
  const bool idle = numberIn(root / "proc/loadavg", 3).value_or(HUGE_VAL) <= 2; // "running/total"
  if (!hasSiblings || !idle || quota() || threads != int(all.size()))
    all.clear();
  return all;
}

uint64_t Machine::withinMemoryLimit(uint64_t wanted) const {
  auto bytes = double(wanted);
  for (const Path &folder : cgroups("memory")) {
    const Path usage = folder / "memory.stat";
    if (const auto limit = numberIn(folder / "memory.max"))
      bytes = std::min(bytes, *limit - numberAfter(usage, "anon").value_or(0));
    if (const auto limit = numberIn(folder / "memory.limit_in_bytes"))
      bytes = std::min(bytes, *limit - numberAfter(usage, "total_rss").value_or(0));
  }
  return uint64_t(std::max(bytes, 0.0));
}

} // namespace mlxcel::cpu
