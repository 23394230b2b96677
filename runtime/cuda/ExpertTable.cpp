#include "runtime/cuda/ExpertTable.h"

#include <algorithm>
#include <atomic>
#include <cmath>

namespace mlxcel::cuda {
namespace {

constexpr uint32_t OneChoice = 1 << 12, FadingShift = 6;
/// A lead must be so many times the root of both counts' sum. With less, even routing swaps all the
/// time; with more, a new subject is followed later.
constexpr double Significance = 1.25;

} // namespace

ExpertTable::ExpertTable(std::span<int> entries)
    : entries(entries), isArriving(entries.size()), counts(entries.size()) {
  std::ranges::fill(entries, -1);
}

void ExpertTable::count(std::span<const int> missed) {
  const std::lock_guard lock(mutex);
  for (uint32_t &count : counts)
    count -= count >> FadingShift;
  for (const int choice : missed) {
    ++(choice < 0 ? total.hits : total.misses);
    counts.at(choice < 0 ? -1 - choice : choice) += OneChoice;
  }
}

ExpertLookups ExpertTable::lookups() const {
  const std::lock_guard lock(mutex);
  return total;
}

std::optional<ExpertTable::Swap> ExpertTable::evict() {
  const std::lock_guard lock(mutex);
  int idlest = -1, busiest = -1;
  for (int expert = 0; expert < std::ssize(entries); ++expert)
    if (holds(expert))
      idlest = idlest < 0 || counts[expert] < counts[idlest] ? expert : idlest;
    else if (!isArriving[expert])
      busiest = busiest < 0 || counts[expert] > counts[busiest] ? expert : busiest;
  if (idlest < 0 || busiest < 0)
    return {};
  const double in = double(counts[busiest]) / OneChoice, out = double(counts[idlest]) / OneChoice;
  if (in - out <= Significance * std::sqrt(in + out))
    return {};
  isArriving[busiest] = true;
  return Swap{busiest, std::atomic_ref(entries[idlest]).exchange(-1)};
}

void ExpertTable::admit(Swap swap) {
  isArriving[swap.expert] = false;
  std::atomic_ref(entries[swap.expert]).store(swap.place);
}

} // namespace mlxcel::cuda
