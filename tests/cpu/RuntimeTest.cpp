#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/ThreadPool.h"
#include "runtime/support/File.h"
#include "tests/support/ExpectError.h"

#include <sys/resource.h>

#include <ctime>
#include <random>

namespace mlxcel::cpu {
namespace {

using kernels::Arguments;
using kernels::Worker;
using namespace std::chrono_literals;

/// Adds one to the value that the previous step left at the other end of the array.
void addOne(const Arguments &args, const Worker &worker) {
  const int *from = static_cast<const int *>(args.operand[0]);
  int *to = static_cast<int *>(args.operand[1]);
  const kernels::Range items = worker.items(args.rowCount);
  for (int item = items.begin; item < items.end; ++item)
    to[item] += from[args.rowCount - 1 - item] + 1;
}

TEST(ThreadPool, RunsEachItemOnceAndEachStepAfterTheLast) {
  constexpr int Steps = 40, Items = 97;
  std::mt19937 random(1);
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (int round = 0; round < 100; ++round) {
      std::vector values(Steps + 1, std::vector<int>(Items));
      std::vector<Arguments> arguments(Steps);
      std::vector<Call> calls;
      for (int step = 0; step < Steps; ++step) {
        arguments[step] = {.rowCount = Items,
                           .operand = {values[step].data(), values[step + 1].data()}};
        const int64_t shares[] = {1, 2, 5, Items, 300, int64_t{1} << 40};
        calls.push_back({addOne, &arguments[step], shares[random() % 6]});
      }
      pool.run({calls});
      ASSERT_THAT(values.back(), testing::Each(Steps)) << threads << " threads";
    }
  }
}

/// The first share goes on only once all the others are done, which its own thread cannot do.
void waitForTheRest(const Arguments &args, const Worker &worker) {
  auto &done = *static_cast<std::atomic<int> *>(args.operand[0]);
  done += worker.shares.end - worker.shares.begin;
  while (worker.shares.begin == 0 && done < worker.shareCount)
    std::this_thread::yield();
}

TEST(ThreadPool, SleepsWhenIdleAndWakesToTakeOverFromASlowThread) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(100ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(100ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);

  std::atomic<int> done = 0;
  const Arguments args{.operand = {&done}};
  const Call step{waitForTheRest, &args, 50};
  pool.run({{&step, 1}});
  EXPECT_EQ(done, 50);
}

void halve(const Arguments &args, const Worker &) { *static_cast<float *>(args.operand[0]) /= 2; }

TEST(ThreadPool, FlushesSubnormalsInKernelsOnly) {
  float inside = std::numeric_limits<float>::min();
  volatile float outside = inside;
  const Arguments args{.operand = {&inside}};
  const Call step{halve, &args};
  ThreadPool(1).run({{&step, 1}});
  EXPECT_EQ(inside, 0);
  EXPECT_GT(outside / 2, 0);
}

TEST(ThreadPool, RefusesAnAbsurdCount) {
  EXPECT_ERROR(openCpuDevice(-1), "from 1 to 1024, found -1");
  EXPECT_ERROR(openCpuDevice(5000), "from 1 to 1024, found 5000");
}

/// Four cores of two hardware threads, idle, in the cgroup /user/job.
class MachineTest : public testing::Test {
protected:
  MachineTest() {
    for (int number = 0; number < 8; ++number)
      write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", number),
            fmt::format("{},{}\n", number % 4, number % 4 + 4));
    write("proc/loadavg", "0.10 0.20 0.30 1/250 999\n");
    write("proc/self/cgroup", "0::/user/job\n");
    write("sys/fs/cgroup/user/job/cpu.max", "max 100000\n");
    write("sys/fs/cgroup/user/job/memory.max", "max\n");
  }

  void write(const std::string &name, std::string_view text) {
    publishFile(root.path() / name, text);
  }

  TemporaryFolder root;
  Machine machine{root.path(), {0, 1, 2, 3, 4, 5, 6, 7}};
};

TEST_F(MachineTest, TakesAThreadForEachAllowedCore) {
  EXPECT_EQ(machine.defaultThreads(), 4);
  EXPECT_EQ(Machine(root.path(), {1, 5, 6}).defaultThreads(), 2);
  EXPECT_EQ(Machine(root.path() / "missing", {1, 5, 6}).defaultThreads(), 3);
}

TEST_F(MachineTest, KeepsWithinTheTightestQuota) {
  write("sys/fs/cgroup/user/cpu.max", "250000 100000\n");
  EXPECT_EQ(machine.defaultThreads(), 2);
  write("sys/fs/cgroup/user/job/cpu.max", "50000 100000\n");
  EXPECT_EQ(machine.defaultThreads(), 1);
}

TEST_F(MachineTest, ReadsVersionOneCgroups) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job\n3:memory:/job\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "300000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "700\n");
  EXPECT_EQ(machine.defaultThreads(), 3);
  EXPECT_EQ(machine.withinMemoryLimit(1000), 700);
}

TEST_F(MachineTest, PinsOnlyWithTheCoresToItself) {
  EXPECT_EQ(machine.coresToPin(4), (std::vector<Core>{{0, 4}, {1, 5}, {2, 6}, {3, 7}}));
  EXPECT_THAT(machine.coresToPin(3), testing::IsEmpty());
  write("proc/loadavg", "3.10 0.20 0.30 4/250 999\n");
  EXPECT_THAT(machine.coresToPin(4), testing::IsEmpty());
  write("proc/loadavg", "0.10 0.20 0.30 1/250 999\n");
  write("sys/fs/cgroup/user/cpu.max", "400000 100000\n");
  EXPECT_THAT(machine.coresToPin(4), testing::IsEmpty());
}

TEST_F(MachineTest, CountsThePageCacheAsFreeUnderAMemoryLimit) {
  EXPECT_EQ(machine.withinMemoryLimit(1000), 1000);
  write("sys/fs/cgroup/user/memory.max", "800\n");
  write("sys/fs/cgroup/user/memory.stat", "anon 100\nfile 650\n");
  EXPECT_EQ(machine.withinMemoryLimit(1000), 700);
}

Plan planWithCache(uint64_t bytesPerBlock) {
  return {.target = cpuTarget(),
          .buffers = {{.kind = Buffer::Kind::State,
                       .name = "cache",
                       .state = {.kind = StateLayout::Kind::Flat, .bytes = bytesPerBlock}}},
          .programs = {{.mode = Mode::Prefill, .rows = 2}}};
}

long peakKibibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

TEST(CpuDevice, CommitsStateOnlyWhereItIsTouched) {
  const auto device = openCpuDevice(1);
  const Plan plan = planWithCache(16 << 10);
  const Capacity capacity{.context = 131072, .slots = 8};
  const long before = peakKibibytes();
  const auto executor = device->load(plan, {}, capacity);
  const uint64_t last = plan.buffers[0].totalBytes(capacity) - 1;
  std::byte bytes[] = {std::byte{7}};
  executor->write({0, last}, bytes);
  executor->copy({0, 5}, {0, last}, 1);
  bytes[0] = {};
  executor->read({0, 5}, bytes);
  EXPECT_EQ(bytes[0], std::byte{7});
  EXPECT_LT(peakKibibytes() - before, 16 << 10);
  EXPECT_ERROR(executor->write({0, last + 1}, bytes), "outside the buffer cache");
}

TEST(CpuDevice, RefusesAPlanThatDoesNotFit) {
  EXPECT_ERROR(openCpuDevice(1)->load(planWithCache(1'000'000'000'000'000), {}, {64, 1}),
               "of memory at a context of 64");
}

TEST(CpuDevice, CountsEverySlotsCache) {
  const auto device = openCpuDevice(1);
  const Plan plan = planWithCache(device->availableBytes() / 3);
  EXPECT_NO_THROW(device->load(plan, {}, {64, 1}));
  EXPECT_ERROR(device->load(plan, {}, {64, 8}), "a context of 64 for 8 sequences");
}

TEST(CpuDevice, RefusesRowsOutsideItsState) {
  const auto device = openCpuDevice(1);
  const Plan plan = planWithCache(64);
  const auto executor = device->load(plan, {}, {64, 2});
  const auto submit = [&](StepBuilder::Start start, int rows = 1) {
    executor->submit(plan.programs[0], StepBuilder().add(start, std::vector<int32_t>(rows)).step());
  };
  EXPECT_NO_THROW(submit({.slot = 1, .position = 63}));
  EXPECT_ERROR(submit({.slot = 2}), "slot 2 is outside");
  EXPECT_ERROR(submit({.position = 64}), "position 64 of slot 0 is outside");
  EXPECT_ERROR(submit({}, 3), "a program of 2 rows was given 3");
  EXPECT_ERROR(executor->submit(plan.programs[0], StepBuilder().add({0}, 0).add({1}, 0).step()),
               "a piece is of one sequence");
  EXPECT_ERROR(executor->submit(plan.programs[0], StepBuilder().add({}, 0).masking(0, {1}).step()),
               "takes no token mask");
}

} // namespace
} // namespace mlxcel::cpu
