// encode-image MODEL [DEVICE]: how long a tower takes over a screenshot of 1,920 by 1,080, from its
// resized pixels to its embeddings in the host's memory, and in which kernels. It prints JSON.
#include "bench/ModelBenchmark.h"
#include "runtime/engine/Engine.h"
#include "runtime/engine/Model.h"
#include "runtime/engine/Stopwatch.h"
#include "runtime/engine/vision/PictureLayout.h"
#include "runtime/engine/vision/Tower.h"
#include "runtime/plan/Timeline.h"
#include "runtime/support/Statistics.h"

#include <nlohmann/json.hpp>

#include <random>

using namespace mlxcel;

namespace {

constexpr image::Size Screenshot{1920, 1080};
constexpr int Turns = 7;

void measure(const char *name, const char *device) {
  engine::Model model(name, {.device = device, .context = 1024});
  engine::Tower &tower = model.tower();
  image::Image picture(engine::PictureLayout(Screenshot, tower.source().recipe()).size);
  std::ranges::generate(picture.bytes, std::minstd_rand());

  tower.encode(picture);
  std::vector<double> seconds;
  for (int turn = 0; turn < Turns; ++turn) {
    const engine::Stopwatch stopwatch;
    tower.encode(picture);
    seconds.push_back(stopwatch.seconds());
  }
  Json result = {{"device", model.device().description()}, {"ms", 1e3 * median(seconds)}};

  const int patch = tower.source().recipe().patch;
  const int patches = int(picture.size.pixels() / patch / patch);
  const Plan &plan = tower.source().planFor(patches);
  const Program &program = *plan.find(Entry::Kind::Encode, Mode::Prefill, patches);
  const auto runs = tower.executor().profile(program, [&] { tower.encode(picture); });
  for (const TimedStage &stage : timeStages(plan, program, patches, runs))
    result["kernel_ms"].push_back(
        {plan.kernels[stage.kernel].name, (stage.gap + stage.busy) / 1e3});
  fmt::print("{}\n", compactJson(result));
}

} // namespace

int main(int argc, char **argv) { return runModelBenchmark(argc, argv, measure); }
