#include "tools/run/ProfileReport.h"

#include "runtime/plan/Placement.h"
#include "runtime/support/Log.h"
#include "tools/cli/Table.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace mlxcel {
namespace {

/// Some stages' part of a token.
struct Cost {
  int count = 0;
  double microseconds = 0;
  uint64_t bytes = 0;

  void add(const TimedStage &stage) {
    count += stage.count;
    microseconds += stage.busy;
    bytes += stage.count * stage.bytes;
  }
  double bytesPerSecond() const { return microseconds > 0 ? 1e6 * bytes / microseconds : 0; }
};

Cost costOf(const TimedStage &stage) {
  Cost cost;
  cost.add(stage);
  return cost;
}

struct Totals {
  std::map<std::string, Cost> byCategory;
  Cost kernels;
  double gaps = 0;
  double handOvers = 0, hostExperts = 0; // The rest of a token is the GPU's trunk.

  explicit Totals(const TokenProfile &profile) {
    for (const TimedStage &stage : profile.stages) {
      const Kernel &kernel = profile.plan.kernels[stage.kernel];
      byCategory[kernel.category + (kernel.onHost ? " (CPU)" : "")].add(stage);
      kernels.add(stage);
      gaps += stage.gap;
      if (kernel.onHost)
        hostExperts += stage.gap + stage.busy;
      else if (kernel.category == HandOverCategory)
        handOvers += stage.gap + stage.busy;
    }
  }
  double token() const { return kernels.microseconds + gaps; }
  double trunk() const { return token() - handOvers - hostExperts; }
};

} // namespace

std::string profileAsText(const TokenProfile &profile) {
  const Totals totals(profile);
  const auto decimal = [](double value) { return fmt::format("{:.1f}", value); };
  const auto share = [&](double time) { return decimal(100 * time / totals.token()); };
  Table table(
      {"kernel", "kind", "count", "us each", "us", "% time", "bytes each", "GB/s", "% peak"}, 2);
  const auto add = [&](const std::string &name, const std::string &kind, const Cost &cost) {
    table.add({name, kind, std::to_string(cost.count),
               fmt::format("{:.2f}", cost.microseconds / cost.count), decimal(cost.microseconds),
               share(cost.microseconds), humanBytes(cost.bytes / cost.count),
               decimal(cost.bytesPerSecond() / 1e9),
               decimal(100 * cost.bytesPerSecond() / profile.bandwidth)});
  };
  for (const TimedStage &stage : profile.stages)
    add(stage.name, profile.plan.kernels[stage.kernel].kind, costOf(stage));
  table.add({});
  for (const auto &[category, cost] : totals.byCategory)
    add(category, "", cost);
  table.add({"gaps", "", "", "", decimal(totals.gaps), share(totals.gaps)});
  add("token", "", {totals.kernels.count, totals.token(), totals.kernels.bytes});
  const std::string sides =
      hasHostKernels(profile.plan)
          ? fmt::format("GPU trunk {:.1f} us, hand-over {:.1f} us, CPU {:.1f} us\n", totals.trunk(),
                        totals.handOvers, totals.hostExperts)
          : "";
  return fmt::format("{}\n{}unprofiled, a token takes {:.1f} us; the measured peak is {}/s\n",
                     table.text(), sides, profile.unprofiledMicroseconds,
                     humanBytes(profile.bandwidth));
}

Json profileAsJson(const TokenProfile &profile) {
  const Totals totals(profile);
  Json kernels = Json::array(), categories = Json::object();
  for (const TimedStage &stage : profile.stages) {
    const Kernel &kernel = profile.plan.kernels[stage.kernel];
    kernels.push_back({{"name", stage.name},
                       {"kind", kernel.kind},
                       {"category", kernel.category},
                       {"count", stage.count},
                       {"microseconds", stage.busy / stage.count},
                       {"noise_microseconds", stage.noise / stage.count},
                       {"bytes", stage.bytes},
                       {"bandwidth_share", costOf(stage).bytesPerSecond() / profile.bandwidth},
                       {"tiles", kernel.tiles}});
  }
  for (const auto &[category, cost] : totals.byCategory)
    categories[category] = {
        {"count", cost.count}, {"microseconds", cost.microseconds}, {"bytes", cost.bytes}};
  return {{"kernels", std::move(kernels)},
          {"totals", std::move(categories)},
          {"gap_microseconds", totals.gaps},
          {"trunk_microseconds", totals.trunk()},
          {"hand_over_microseconds", totals.handOvers},
          {"cpu_experts_microseconds", totals.hostExperts},
          {"token_microseconds", totals.token()},
          {"token_noise_microseconds", profile.noise},
          {"unprofiled_microseconds", profile.unprofiledMicroseconds},
          {"bandwidth_bytes_s", profile.bandwidth}};
}

std::map<std::string, std::string> figuresByKernel(const TokenProfile &profile) {
  std::map<int, Cost> costs;
  for (const TimedStage &stage : profile.stages) {
    costs[stage.kernel].add(stage);
    costs[stage.kernel].count = stage.count;
  }
  const double token = Totals(profile).token();
  std::map<std::string, std::string> figures;
  for (const auto &[kernel, cost] : costs)
    figures[profile.plan.kernels[kernel].name] =
        fmt::format("{} x {:.2f} us, {:.1f} % of a token; {} each, {:.1f} GB/s, {:.1f} % of peak",
                    cost.count, cost.microseconds / cost.count, 100 * cost.microseconds / token,
                    humanBytes(cost.bytes / cost.count), cost.bytesPerSecond() / 1e9,
                    100 * cost.bytesPerSecond() / profile.bandwidth);
  return figures;
}

std::string profileAsTrace(const TokenProfile &profile) {
  std::vector<TimedPhase> run = profile.timeline;
  std::ranges::sort(run, {}, &TimedPhase::start);
  std::vector<double> laneEnds; // Slices of one track may not overlap, and kernels do.
  Json events = Json::array();
  for (const TimedPhase &timed : run) {
    auto lane = std::ranges::find_if(laneEnds, [&](double end) { return end <= timed.start; });
    if (lane == laneEnds.end())
      lane = laneEnds.insert(lane, 0);
    *lane = timed.end;
    const int kernel = profile.program.launches[timed.launch].kernel;
    const TimedStage &stage =
        *std::ranges::find_if(profile.stages, [&](const TimedStage &candidate) {
          return candidate.kernel == kernel && candidate.phase == timed.phase;
        });
    events.push_back({{"name", stage.name},
                      {"cat", profile.plan.kernels[kernel].category},
                      {"ph", "X"},
                      {"ts", timed.start - run.front().start},
                      {"dur", timed.end - timed.start},
                      {"pid", 1},
                      {"tid", lane - laneEnds.begin() + 1},
                      {"args",
                       {{"scope", profile.program.launches[timed.launch].scope},
                        {"launch", timed.launch},
                        {"bytes", stage.bytes}}}});
  }
  return Json{{"traceEvents", std::move(events)}, {"displayTimeUnit", "ns"}}.dump(
             -1, ' ', false, Json::error_handler_t::replace) +
         '\n';
}

} // namespace mlxcel
