#include "runtime/support/Cgroups.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <vector>

namespace mlxcel {

std::optional<double> numberIn(const Path &path, int index) {
  std::ifstream file(path);
  std::string skipped;
  for (; index > 0; --index)
    file >> skipped;
  double number = 0;
  return file >> number && number >= 0 ? std::optional(number) : std::nullopt;
}

static std::optional<double> numberAfter(const Path &path, std::string_view key) {
  std::ifstream file(path);
  double number = 0;
  for (std::string word; file >> word;)
    if (word == key && file >> number)
      return number;
  return std::nullopt;
}

/// This process's folder under a controller, and all those above it.
static std::vector<Path> cgroups(const Path &root, std::string_view controller) {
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

std::optional<double> cgroupCores(const Path &root) {
  std::optional<double> least;
  const auto consider = [&](std::optional<double> time, std::optional<double> period) {
    if (time && period > 0)
      least = std::min(*time / *period, least.value_or(HUGE_VAL));
  };
  for (const Path &folder : cgroups(root, "cpu")) {
    consider(numberIn(folder / "cpu.max"), numberIn(folder / "cpu.max", 1));
    consider(numberIn(folder / "cpu.cfs_quota_us"), numberIn(folder / "cpu.cfs_period_us"));
  }
  return least;
}

uint64_t withinCgroupMemory(uint64_t wanted, const Path &root) {
  auto bytes = double(wanted);
  for (const Path &folder : cgroups(root, "memory")) {
    const Path usage = folder / "memory.stat";
    if (const auto limit = numberIn(folder / "memory.max"))
      bytes = std::min(bytes, *limit - numberAfter(usage, "anon").value_or(0));
    if (const auto limit = numberIn(folder / "memory.limit_in_bytes"))
      bytes = std::min(bytes, *limit - numberAfter(usage, "total_rss").value_or(0));
  }
  return uint64_t(std::max(bytes, 0.0));
}

} // namespace mlxcel
