#include "tools/run/ProfileChanges.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"
#include "tools/cli/Table.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace mlxcel {
namespace {

using Time = KernelTimes::Time;

/// In microseconds. A smaller change prints as zero.
constexpr double Resolution = 0.05;

struct Change {
  std::string name;
  std::optional<double> before, after; // A kernel may be in only one of the profiles.
  double noise = 0;

  double microseconds() const { return after.value_or(0) - before.value_or(0); }
  const char *verdict() const {
    if (!before || !after)
      return before ? "gone" : "new";
    if (std::abs(microseconds()) <= std::max(noise, Resolution))
      return "within noise";
    return microseconds() < 0 ? "faster" : "slower";
  }
};

std::vector<Change> changesOf(const KernelTimes &before, const KernelTimes &after) {
  std::vector<Change> changes;
  // Several of a kernel's phases may have one name.
  const auto add = [&](const Time &time, std::optional<double> Change::*side) {
    auto change = std::ranges::find(changes, time.name, &Change::name);
    if (change == changes.end())
      change = changes.insert(change, {time.name});
    (*change).*side = ((*change).*side).value_or(0) + time.microseconds;
    change->noise += time.noise;
  };
  for (const Time &time : before.kernels)
    add(time, &Change::before);
  for (const Time &time : after.kernels)
    add(time, &Change::after);
  std::ranges::sort(changes, std::greater(),
                    [](const Change &change) { return std::abs(change.microseconds()); });
  changes.push_back({after.whole.name, before.whole.microseconds, after.whole.microseconds,
                     before.whole.noise + after.whole.noise});
  return changes;
}

} // namespace

// The profiles of 0.1.0 give no noise.
KernelTimes KernelTimes::of(const Json &profile) {
  const std::string subject = profile.contains("prompt_microseconds") ? "prompt" : "token";
  KernelTimes times{.whole = {subject, profile.at(subject + "_microseconds"),
                              profile.value(subject + "_noise_microseconds", 0.0)}};
  for (const char *key : {"device", "batch", "prompt_tokens"})
    if (profile.contains(key))
      times.conditions[key] = profile.at(key).dump();
  for (const Json &kernel : profile.at("kernels")) {
    const double count = kernel.at("count");
    times.kernels.push_back({kernel.at("name"), count * kernel.at("microseconds").get<double>(),
                             count * kernel.value("noise_microseconds", 0.0)});
  }
  return times;
}

KernelTimes KernelTimes::read(const Path &file) {
  try {
    return of(readJsonFile(file));
  } catch (const Json::exception &error) {
    fail("{} is not what `profile --json` prints: {}", file.string(), printable(error.what()));
  }
}

Json changesAsJson(const KernelTimes &before, const KernelTimes &after) {
  const auto orNull = [](std::optional<double> time) { return time ? Json(*time) : Json(); };
  Json rows = Json::array();
  for (const Change &change : changesOf(before, after))
    rows.push_back({{"name", change.name},
                    {"before_microseconds", orNull(change.before)},
                    {"after_microseconds", orNull(change.after)},
                    {"noise_microseconds", change.noise},
                    {"verdict", change.verdict()}});
  return rows;
}

std::string changesAsText(const KernelTimes &before, const KernelTimes &after) {
  const auto orDash = [](std::optional<double> time) {
    return time ? fmt::format("{:.1f}", *time) : "-";
  };
  Table table({"kernel", "verdict", "us before", "us now", "change", "noise"}, 2);
  for (const Change &change : changesOf(before, after))
    table.add({printable(change.name), change.verdict(), orDash(change.before),
               orDash(change.after), fmt::format("{:+.1f}", change.microseconds()),
               fmt::format("{:.1f}", change.noise)});
  return table.text();
}

} // namespace mlxcel
