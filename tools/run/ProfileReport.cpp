#include "tools/run/ProfileReport.h"

#include "runtime/plan/Placement.h"
#include "runtime/support/Log.h"
#include "tools/cli/Table.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace mlxcel {
namespace {

constexpr double FlopsPerProduct = 2;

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

  explicit Totals(const Profile &profile) {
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

/// All the phases of all the launches of the kernels that have one name.
struct KernelCost {
  std::string name;
  int launches = 0;
  double microseconds = 0;
  Floor floor;
  std::vector<const TimedStage *> stages;

  double aboveFloor() const { return std::max(0.0, microseconds - floor.time); }
};

/// The one with the most time above its floor first.
std::vector<KernelCost> kernelCosts(const Profile &profile) {
  std::vector<KernelCost> costs;
  for (const TimedStage &stage : profile.stages) {
    const std::string &name = profile.plan.kernels[stage.kernel].name;
    auto cost = std::ranges::find(costs, name, &KernelCost::name);
    if (cost == costs.end())
      cost = costs.insert(cost, {name});
    cost->stages.push_back(&stage);
    cost->microseconds += stage.busy;
    if (stage.phase == 0) {
      cost->launches += stage.count;
      cost->floor += profile.floors.at(stage.kernel);
    }
  }
  std::ranges::sort(costs, std::greater(), &KernelCost::aboveFloor);
  return costs;
}

std::string decimal(double value) { return fmt::format("{:.1f}", value); }

const char *limitOf(const Floor &floor) {
  return floor.time == 0 ? "" : floor.arithmeticTime > floor.memoryTime ? "arithmetic" : "bytes";
}

/// A piece's kernel has several phases, which share its bytes and its arithmetic.
std::string promptAsText(const Profile &profile) {
  const Totals totals(profile);
  const auto share = [&](double time) { return decimal(100 * time / totals.token()); };
  Table table({"kernel and phases", "floor from", "count", "us", "% time", "us floor", "us above"},
              2);
  for (const KernelCost &cost : kernelCosts(profile)) {
    table.add({cost.name, limitOf(cost.floor), std::to_string(cost.launches),
               decimal(cost.microseconds), share(cost.microseconds), decimal(cost.floor.time),
               decimal(cost.aboveFloor())});
    if (cost.stages.size() > 1)
      for (const TimedStage *stage : cost.stages)
        table.add({"  " + stage->name, "", std::to_string(stage->count), decimal(stage->busy),
                   share(stage->busy)});
  }
  table.add({});
  table.add({"gaps", "", "", decimal(totals.gaps), share(totals.gaps)});
  table.add({"prompt", "", "", decimal(totals.token()), share(totals.token())});
  return fmt::format("{}\nunprofiled, the prompt takes {:.1f} us in {} piece{}; the measured peaks "
                     "are {}/s and {:.2f} TFLOP/s\n",
                     table.text(), profile.unprofiledMicroseconds, profile.programs.size(),
                     profile.programs.size() == 1 ? "" : "s", humanBytes(profile.peaks.bytes),
                     FlopsPerProduct * profile.peaks.floatProducts / 1e12);
}

std::string tokenAsText(const Profile &profile) {
  const Totals totals(profile);
  const auto share = [&](double time) { return decimal(100 * time / totals.token()); };
  Table table(
      {"kernel", "kind", "count", "us each", "us", "% time", "bytes each", "GB/s", "% peak"}, 2);
  const auto add = [&](const std::string &name, const std::string &kind, const Cost &cost) {
    table.add({name, kind, std::to_string(cost.count),
               fmt::format("{:.2f}", cost.microseconds / cost.count), decimal(cost.microseconds),
               share(cost.microseconds), humanBytes(cost.bytes / cost.count),
               decimal(cost.bytesPerSecond() / 1e9),
               decimal(100 * cost.bytesPerSecond() / profile.peaks.bytes)});
  };
  for (const TimedStage &stage : profile.stages)
    add(stage.name, profile.plan.kernels[stage.kernel].kind, costOf(stage));
  table.add({});
  for (const auto &[category, cost] : totals.byCategory)
    add(category, "", cost);
  table.add({"gaps", "", "", "", decimal(totals.gaps), share(totals.gaps)});
  add("token", "", {totals.kernels.count, totals.token(), totals.kernels.bytes});
  std::string sides = hasHostKernels(profile.plan)
                          ? fmt::format("GPU trunk {:.1f} us, hand-over {:.1f} us, CPU {:.1f} us\n",
                                        totals.trunk(), totals.handOvers, totals.hostExperts)
                          : "";
  if (profile.expertHitRate)
    sides += fmt::format("the expert cache's hit rate is {:.1f} %\n", 100 * *profile.expertHitRate);
  return fmt::format("{}\n{}unprofiled, a token takes {:.1f} us; the measured peak is {}/s\n",
                     table.text(), sides, profile.unprofiledMicroseconds,
                     humanBytes(profile.peaks.bytes));
}

Json floorsAsJson(const Profile &profile) {
  Json floors = Json::array();
  for (const KernelCost &cost : kernelCosts(profile))
    floors.push_back({{"name", cost.name},
                      {"count", cost.launches},
                      {"microseconds", cost.microseconds},
                      {"floor_microseconds", cost.floor.time},
                      {"memory_microseconds", cost.floor.memoryTime},
                      {"arithmetic_microseconds", cost.floor.arithmeticTime},
                      {"bytes", cost.floor.bytes},
                      {"flops", FlopsPerProduct * cost.floor.products}});
  return floors;
}

} // namespace

std::string profileAsText(const Profile &profile) {
  return profile.mode == Mode::Decode ? tokenAsText(profile) : promptAsText(profile);
}

Json profileAsJson(const Profile &profile) {
  const Totals totals(profile);
  // A stage's bytes are one row's, which says nothing of a piece.
  const bool isToken = profile.mode == Mode::Decode;
  const std::string subject = profile.subject();
  Json kernels = Json::array(), categories = Json::object();
  for (const TimedStage &stage : profile.stages) {
    const Kernel &kernel = profile.plan.kernels[stage.kernel];
    Json &row = kernels.emplace_back(Json{{"name", stage.name},
                                          {"kernel", kernel.name},
                                          {"kind", kernel.kind},
                                          {"category", kernel.category},
                                          {"count", stage.count},
                                          {"microseconds", stage.busy / stage.count},
                                          {"noise_microseconds", stage.noise / stage.count},
                                          {"tiles", kernel.tiles}});
    if (isToken)
      row.update({{"bytes", stage.bytes},
                  {"bandwidth_share", costOf(stage).bytesPerSecond() / profile.peaks.bytes}});
  }
  for (const auto &[category, cost] : totals.byCategory) {
    categories[category] = {{"count", cost.count}, {"microseconds", cost.microseconds}};
    if (isToken)
      categories[category]["bytes"] = cost.bytes;
  }
  Json json = {{"kernels", std::move(kernels)},
               {"floors", floorsAsJson(profile)},
               {"totals", std::move(categories)},
               {"gap_microseconds", totals.gaps},
               {"trunk_microseconds", totals.trunk()},
               {"hand_over_microseconds", totals.handOvers},
               {"cpu_experts_microseconds", totals.hostExperts},
               {subject + "_microseconds", totals.token()},
               {subject + "_noise_microseconds", profile.noise},
               {"unprofiled_microseconds", profile.unprofiledMicroseconds},
               {"bandwidth_bytes_s", profile.peaks.bytes},
               {"peak_flops_s", FlopsPerProduct * profile.peaks.floatProducts}};
  if (profile.expertHitRate)
    json["expert_hit_rate"] = *profile.expertHitRate;
  return json;
}

std::map<std::string, std::string> figuresByKernel(const Profile &profile) {
  const double whole = Totals(profile).token();
  std::map<std::string, std::string> figures;
  for (const KernelCost &cost : kernelCosts(profile)) {
    const double rate = cost.microseconds > 0 ? 1e6 * cost.floor.bytes / cost.microseconds : 0;
    figures[cost.name] = fmt::format(
        "{} x {:.2f} us, {:.1f} % of a {}; {} each, {:.1f} GB/s; its floor is {:.2f} us",
        cost.launches, cost.microseconds / cost.launches, 100 * cost.microseconds / whole,
        profile.subject(), humanBytes(uint64_t(cost.floor.bytes) / cost.launches), rate / 1e9,
        cost.floor.time / cost.launches);
  }
  return figures;
}

std::string profileAsTrace(const Profile &profile) {
  std::vector<double> laneEnds; // Slices of one track may not overlap, and kernels do.
  Json events = Json::array();
  for (const StageRun &run : profile.timeline) {
    auto lane = std::ranges::find_if(laneEnds, [&](double end) { return end <= run.start; });
    if (lane == laneEnds.end())
      lane = laneEnds.insert(lane, 0);
    *lane = run.end;
    const TimedStage &stage = profile.stages[run.stage];
    Json args = {{"scope", run.scope}, {"launch", run.launch}};
    if (profile.mode == Mode::Decode)
      args["bytes"] = stage.bytes;
    events.push_back({{"name", stage.name},
                      {"cat", profile.plan.kernels[stage.kernel].category},
                      {"ph", "X"},
                      {"ts", run.start},
                      {"dur", run.end - run.start},
                      {"pid", 1},
                      {"tid", lane - laneEnds.begin() + 1},
                      {"args", std::move(args)}});
  }
  return compactJson({{"traceEvents", std::move(events)}, {"displayTimeUnit", "ns"}}) + '\n';
}

} // namespace mlxcel
