
#include "runtime/support/Process.h"
#include "tests/cuda/HandPlan.h"
#include "tests/support/ScopedEnvironment.h"

namespace mlxcel {
namespace {

using testing::ElementsAre;

constexpr int Layers = 6;

constexpr const char *Source = R"(
#include "kernels/cuda/HandOver.h"
KERNEL(begin) {
  waitForPredecessor();
  if (threadIdx.x < 4)
    operand<int>(args, 0)[threadIdx.x] = threadIdx.x < args.rowCount ? args.rows[threadIdx.x].token : 0;
}
KERNEL(dawdle) {
  waitForPredecessor();
  const u64 end = nanoseconds() + u32(*operand<int>(args, 0)) * 104729 % 300 * 1000;
  while (nanoseconds() < end)
    __nanosleep(1000);
}
KERNEL(sendValues) { send<32, 1>(args); }
KERNEL(receiveValues) { receive<32, 1>(args); }
KERNEL(sample) {
  waitForPredecessor();
  if (threadIdx.x >= args.rowCount || args.rows[threadIdx.x].slot < 0)
    return;
  Row &row = args.rows[threadIdx.x];
  args.sampled[row.ticket++ % Tickets][threadIdx.x] = row.token = operand<int>(args, 0)[threadIdx.x];
}
)";

/// Each layer adds 1 on the CPU, and either side is late by up to 300 us.
class HandOver : public HandPlan, public testing::WithParamInterface<const char *> {
protected:
  void SetUp() override {
    HandPlan::SetUp();
    if (IsSkipped())
      return;
    environment.set("MLXCEL_HAND_OVER", GetParam());
    compile(Source);
    plan.modules.push_back({.name = "host",
                            .onHost = true,
                            .binary = programPath().parent_path() / MLXCEL_HOST_KERNEL});
    const Operand values{addBuffer(Buffer::Kind::Arena, 16)};
    const Operand input{addBuffer(Buffer::Kind::Arena, 512)}, result{input.buffer, 256};
    plan.buffers.back().onHost = true;

    const Launch dawdle = launch("dawdle", {values}, 1);
    Launch send = launch("sendValues", {values, input});
    send.action = Launch::Send();
    Launch receive = launch("receiveValues", {result, values});
    receive.action = Launch::Receive();
    const Launch increment = launch("increment", {input, result});
    plan.kernels.back().onHost = true;
    plan.functions.back().module = 1;

    std::vector launches{launch("begin", {values})};
    for (int layer = 0; layer < Layers; ++layer)
      launches.insert(launches.end(), {dawdle, send, increment, dawdle, receive});
    plan.programs = {{.mode = Mode::Prefill, .rows = 4, .launches = launches}};
    launches.push_back(launch("sample", {values}));
    plan.programs.push_back({.rows = 4, .launches = launches});
  }

  const Program &step() const { return plan.programs[1]; }

  ScopedEnvironment environment;
};

TEST_P(HandOver, TokenIsStillOneGraphLaunchAndOneWait) {
  load();
  executor->submit(plan.programs[0], stepOf({5}));
  EXPECT_EQ(read<int>(0)[0], 5 + Layers);

  executor->submit(step(), stepOf({0, 1000}));
  const auto before = device->driverCalls();
  for (int token = 1; token <= 12; ++token) {
    executor->submitAdvanced(step());
    ASSERT_THAT(executor->collect(), ElementsAre(token * Layers, 1000 + token * Layers));
  }
  const auto after = device->driverCalls();
  for (const char *name : {"graph_launches", "host_syncs"})
    EXPECT_EQ(after.at(name) - before.at(name), 12) << name;
  EXPECT_EQ(after.at("kernel_launches"), before.at("kernel_launches"));
} // It closes with a step in flight.

TEST_P(HandOver, ProfileHasBothSides) {
  load();
  const auto runs = executor->profile(step(), [&] {
    executor->submit(step(), stepOf({1}));
    executor->collect();
  });
  ASSERT_THAT(runs, ElementsAre(testing::SizeIs(step().launches.size())));
  const TimedPhase &send = runs[0][2], &increment = runs[0][3];
  EXPECT_EQ(increment.start, send.end);
  EXPECT_GE(increment.end - increment.start, 7919 % 300);
}

TEST_P(HandOver, StuckWorkerIsAnError) {
  environment.set("MLXCEL_HAND_OVER_TIMEOUT", "0.3");
  load();
  executor->submit(step(), stepOf({-1}));
  executor->submitAdvanced(step());
  EXPECT_ERROR(executor->collect(), "the CPU kept the GPU waiting");
}

TEST_P(HandOver, GpuFaultIsAnError) {
  if (!isEmulated())
    GTEST_SKIP() << "only the emulator faults on request";
  load();
  environment.set("MLXCEL_EMULATOR_FAIL_AFTER", "0");
  executor->submit(step(), stepOf({0}));
  EXPECT_ERROR(executor->collect(), "CUDA_ERROR_LAUNCH_FAILED");
}

INSTANTIATE_TEST_SUITE_P(, HandOver, testing::Values("flags", "host-nodes", ""));

} // namespace
} // namespace mlxcel
