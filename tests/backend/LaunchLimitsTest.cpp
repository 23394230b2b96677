// The users' GPUs at the largest published sizes. No device is needed, and no weight exists.
#include "codegen/toolchain/CompileModules.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/support/Environment.h"
#include "tests/backend/Rig.h"

#include <algorithm>

using namespace mlxcel;
using namespace mlxcel::reference;
using ir::Tensor;

namespace {

constexpr int64_t Width = 2048, Vocabulary = 248320, Experts = 256, Chosen = 8, ExpertWidth = 512;
constexpr int SharedBytesPerBlock = 101376;

/// One of each of Qwen3.6-35B-A3B's blocks.
Graph largeGraph() {
  GraphMaker maker;
  int count = 0;
  const auto weight = [&](int64_t rows, int64_t columns, int64_t experts = 1) {
    return maker.builder.weight(
        {0, std::to_string(count++), Format::parse("q4_k").value(), experts, 0, rows, columns});
  };
  const auto linear = [&](int64_t rows, Tensor x) { return matmul(weight(rows, x.width()), x); };

  Tensor x = gather(weight(Vocabulary, Width)), in = rmsNorm(x, 1e-6F, 0);
  ir::State cache = maker.builder.cache("cache", 2, 256, 0);
  x = x + linear(Width, attention(linear(4096, in), linear(512, in), linear(512, in), cache));

  in = rmsNorm(x, 1e-6F, 0);
  ir::State history = maker.builder.history("history", 8192);
  ir::State state = maker.builder.recurrentState("state", 32, 128, 128);
  const Tensor mixed = silu(conv1d(linear(8192, in), maker.parameter(8192 * 4, 0, 1), history));
  const Tensor y = ir::recurrence(
      {l2Norm(slice(mixed, 0, 2048), 1e-6F, 128), l2Norm(slice(mixed, 2048, 2048), 1e-6F, 128),
       slice(mixed, 4096, 4096), sigmoid(linear(32, in)), sigmoid(linear(32, in)), true},
      state);
  x = x + linear(Width, rmsNorm(y, 1e-6F, 128));

  in = rmsNorm(x, 1e-6F, 0);
  const ir::TopK routing = topK(linear(Experts, in), Chosen, true);
  const Tensor hidden = silu(matmulEach(weight(ExpertWidth, Width, Experts), routing.ids, in)) *
                        matmulEach(weight(ExpertWidth, Width, Experts), routing.ids, in);
  x = x + matmulSummed(weight(Width, ExpertWidth, Experts), routing.ids,
                       hidden * repeatEach(routing.values, ExpertWidth));
  maker.builder.sample(linear(Vocabulary, rmsNorm(x, 1e-6F, 0)));
  return maker.finish();
}

void expectLegal(const Function &function, int rows) {
  SCOPED_TRACE(function.name);
  constexpr int64_t LargestGrid[] = {INT32_MAX, 65535, 65535};
  for (size_t axis = 0; axis < function.grid.size(); ++axis)
    EXPECT_LE(function.grid[axis].at(rows), LargestGrid[axis]);
  EXPECT_LE(function.threads, 1024);
  EXPECT_LE(function.sharedBytes + function.staticSharedBytes, SharedBytesPerBlock);
}

TEST(DependentLaunch, FindsRoomForTwoMatvecsOnGb10) {
  const Target target = namedTarget("sm_121");
  const Plan plan = planOf(largeGraph(), {.target = target, .decodeRows = 1});
  for (const Launch &launch : plan.find(Entry::Kind::Generate, Mode::Decode)->launches)
    if (const Kernel &kernel = plan.kernels[launch.kernel]; kernel.kind == "matvec")
      EXPECT_LE(plan.functions[kernel.phases[kernel.mainPhase].function].sharedBytes,
                target.sharedBytesPerMultiprocessor / 2 - 2048)
          << kernel.name;
}

class LaunchLimits : public testing::TestWithParam<std::string> {};

TEST_P(LaunchLimits, HoldForTheLongestPieceOfAPrompt) {
  const Plan plan = planOf(largeGraph(), {.target = namedTarget(GetParam())});
  ASSERT_TRUE(plan.find(Entry::Kind::Generate, Mode::Prefill) &&
              plan.find(Entry::Kind::Generate, Mode::Score));
  for (const Program &program : plan.programs) {
    EXPECT_LE(program.rows * Vocabulary, INT32_MAX);
    for (const Launch &launch : program.launches)
      for (const Phase &phase : plan.kernels[launch.kernel].phases)
        if (!phase.gemm)
          expectLegal(plan.functions[phase.function], program.rows);
  }
}

TEST_P(LaunchLimits, HoldForTheLargestHeadsInTheWidestStep) {
  constexpr int64_t Size = 512, Heads = 8;
  GraphMaker maker;
  const Tensor x = maker.builder.input("x", Heads * Size), one = slice(x, 0, Size);
  ir::State state = maker.builder.recurrentState("state", Heads, Size, Size);
  ir::State cache = maker.builder.cache("cache", 1, Size, 0);
  const Tensor y = ir::recurrence({one, one, x, slice(x, 0, Heads), slice(x, Heads, Heads)}, state);
  maker.builder.sample(attention(y, one, one, cache));
  const Plan plan = planOf(maker.finish(),
                           {.target = namedTarget(GetParam()), .decodeRows = kernels::MaxStepRows});
  for (const Function &function : plan.functions)
    expectLegal(function, 1);
}

TEST_P(LaunchLimits, HoldOnceEverySkeletonIsAssembled) {
  if (!environmentText("MLXCEL_CUDA_LIBRARY").empty() ||
      std::ranges::none_of(cudaLibraries(),
                           [](auto &one) { return one.name == "NVRTC" && one.found; }))
    GTEST_SKIP() << "there is no real NVRTC";
  Plan plan = planOf(largeGraph(), {.target = namedTarget(GetParam()), .decodeRows = 2});
  compileModules(plan);
  for (const Function &function : plan.functions) {
    EXPECT_GT(function.registers, 0) << function.name;
    expectLegal(function, 1);
  }
}

INSTANTIATE_TEST_SUITE_P(, LaunchLimits, testing::Values("sm_89", "sm_121"),
                         [](const auto &info) { return info.param; });

} // namespace
