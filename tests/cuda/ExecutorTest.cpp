#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/cuda/Handles.h"
#include "runtime/plan/DeviceLayout.h"
#include "runtime/support/MappedFile.h"
#include "tests/cuda/HandPlan.h"

#include <bit>
#include <numeric>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

namespace mlxcel {
namespace {

using Kind = Buffer::Kind;
using testing::ElementsAre;

constexpr const char *Source = R"(
KERNEL(triple) {
  waitForPredecessor();
  if (threadIdx.x < args.rowCount)
    operand<int>(args, 0)[threadIdx.x] = 3 * args.rows[threadIdx.x].token;
}
KERNEL(sample) {
  waitForPredecessor();
  if (threadIdx.x >= args.rowCount || args.rows[threadIdx.x].slot < 0)
    return;
  Row &row = args.rows[threadIdx.x];
  row.token = operand<int>(args, 0)[threadIdx.x] + row.position++;
  args.sampled[row.ticket++ % Tickets][threadIdx.x] = row.token;
}
// Row r of the input is token r in its first column, and 1 elsewhere.
KERNEL(stage) {
  waitForPredecessor();
  const float first = threadIdx.x ? 1.0F : float(args.rows[blockIdx.x].token);
  static_cast<u32 *>(args.scratch)[blockIdx.x * 32 + threadIdx.x] = packBFloats(first, 1.0F);
}
KERNEL(unstage) {
  waitForPredecessor();
  const int at = blockIdx.x * 8 + threadIdx.x;
  operand<float>(args, 0)[at] = static_cast<float *>(args.scratch)[256 + at];
}
KERNEL(mirror) {
  waitForPredecessor();
  operand<u32>(args, 1)[blockIdx.x * 64 + threadIdx.x] =
      operand<u32>(args, 0)[blockIdx.x * 64 + threadIdx.x];
}
)";

class CudaExecutor : public HandPlan {
protected:
  void SetUp() override {
    HandPlan::SetUp();
    if (IsSkipped())
      return;
    compile(Source);
    const int arena = addBuffer(Kind::Arena, 64);
    const std::vector launches{launch("triple", {{arena}}), launch("sample", {{arena}})};
    plan.programs = {{.rows = 1, .launches = launches}, {.rows = 4, .launches = launches}};
  }

  /// A checkpoint of one bf16 tensor "w" whose value at (row, column) is `value(row, column)`.
  Checkpoint writeCheckpoint(int rows, int columns, float (*value)(int, int)) {
    std::string header =
        fmt::format(R"({{"w":{{"dtype":"BF16","shape":[{},{}],"data_offsets":[0,{}]}}}})", rows,
                    columns, 2 * rows * columns);
    header.resize(120, ' ');
    std::string file = std::string("\x78\0\0\0\0\0\0\0", 8) + header;
    for (int at = 0; at < rows * columns; ++at) {
      const auto bits = std::bit_cast<uint32_t>(value(at / columns, at % columns));
      file.append({char(bits >> 16), char(bits >> 24)});
    }
    publishFile(folder.path() / "config.json", "{}");
    publishFile(folder.path() / "model.safetensors", file);
    return Checkpoint(folder.path());
  }

  int addWeight(const TensorSlice &slice) {
    const int buffer = addBuffer(Kind::Weight, deviceWeightBytes(slice));
    plan.buffers[buffer].slice = slice;
    return buffer;
  }
};

TEST_F(CudaExecutor, FurtherTokenIsOneGraphLaunchAndOneWait) {
  load();
  const Program &program = plan.programs[0];
  executor->submit(program, stepOf({1}));
  const auto before = device->driverCalls();
  for (int step = 0, expected = 1; step < 10; ++step) {
    executor->submitAdvanced(program);
    EXPECT_THAT(executor->collect(), ElementsAre(expected = 3 * expected + step));
  }
  for (const auto &[name, count] : device->driverCalls()) {
    const bool grows = name == "graph_launches" || name == "launches_ahead" || name == "host_syncs";
    EXPECT_EQ(count - before.at(name), grows ? 10 : 0) << name;
  }
}

TEST_F(CudaExecutor, AsksAboutTheStreamAfterALaunchSoThatWsl2StartsIt) {
  load();
  const uint64_t before = cuda::driver().cuStreamQuery.calls();
  const bool isReallyThere = std::exchange(cuda::Context::isUnderWsl, true);
  executor->submit(plan.programs[0], stepOf({1}));
  cuda::Context::isUnderWsl = isReallyThere;
  EXPECT_EQ(cuda::driver().cuStreamQuery.calls(), before + 1);
  executor->collect();
}

TEST_F(CudaExecutor, PaddingRowsKeepNothingOfTheLastReplay) {
  load();
  const Program &program = plan.programs[1];
  executor->submit(program, stepOf({1, 2, 3}));
  executor->submit(program, stepOf({7}));
  EXPECT_THAT(executor->collect(), ElementsAre(3, 7, 11)); // Each adds its position.
  EXPECT_THAT(executor->collect(), ElementsAre(21));
  const std::vector<int> tripled = read<int>(0);
  EXPECT_THAT(std::span(tripled).first(4), ElementsAre(21, 0, 0, 0));
}

TEST_F(CudaExecutor, RefusesCallsOutOfOrder) {
  load();
  EXPECT_ERROR(executor->collect(), "no decode step");
  EXPECT_ERROR(executor->submitAdvanced(plan.programs[0]), "just submitted");
  EXPECT_ERROR(executor->submit(plan.programs[0], stepOf({0, 0})), "was given 2");
  EXPECT_ERROR(executor->copy({0, 60}, {0, 0}, 8), "has 64 bytes");
}

TEST_F(CudaExecutor, WritesLapTheStagingRingOnAnyThread) {
  std::vector<int> values(1'500'001);
  const uint64_t bytes = values.size() * sizeof(int);
  const int from = addBuffer(Kind::Exchange, bytes), to = addBuffer(Kind::State, bytes);
  load();
  std::iota(values.begin(), values.end(), 0);
  std::thread([&] {
    executor->write({from, 0}, std::as_bytes(std::span(values)));
    executor->copy({to, 0}, {from, 0}, bytes);
  }).join();
  EXPECT_TRUE(read<int>(to) == values);
}

TEST_F(CudaExecutor, UploadsASliceOfEachExpertWithZeroPadding) {
  const Checkpoint checkpoint =
      writeCheckpoint(2 * 10, 6, [](int row, int column) { return float(10 * row + column); });
  const int weight = addWeight({0, "w", {Encoding::BF16}, 2, 3, 5, 6});
  const int copy = addBuffer(Kind::Exchange, 2 * 8 * 64 * 2);
  plan.programs.push_back(
      {.mode = Mode::Prefill, .launches = {launch("mirror", {{weight}, {copy}}, 64, {8})}});
  load({{&checkpoint}});
  executor->submit(plan.programs.back(), stepOf({0}));
  const std::vector<uint16_t> values = read<uint16_t>(copy);
  for (int at = 0; at < 2 * 8 * 64; ++at) {
    const int expert = at / 512, row = at / 64 % 8, column = at % 64;
    ASSERT_EQ(std::bit_cast<float>(uint32_t(values[at]) << 16),
              row < 5 && column < 6 ? 10 * (10 * expert + 3 + row) + column : 0);
  }
}

TEST_F(CudaExecutor, PrefillMultipliesAndIsProfiled) {
  const Checkpoint checkpoint =
      writeCheckpoint(8, 64, [](int row, int column) { return column ? 0.5F : float(row); });
  const int weight = addWeight({0, "w", {Encoding::BF16}, 1, 0, 8, 64});
  const int result = addBuffer(Kind::Exchange, 4 * 8 * sizeof(float));
  const Gemm gemm{.weightOperand = 0,
                  .resultOffset = 1024,
                  .rows = 8,
                  .columns = 64,
                  .weightPitch = 64,
                  .inputPitch = 64,
                  .resultPitch = 8};
  plan.scratchBytes = 2048;
  plan.programs.push_back({.mode = Mode::Prefill,
                           .rows = 4,
                           .launches = {launch("stage", {}, 32, {1, 1}), launch(gemm, {{weight}}),
                                        launch("unstage", {{result}}, 8, {1, 1})}});
  load({{&checkpoint}});

  const auto work = [&] {
    executor->submit(plan.programs[2], stepOf({2, 3, 4}));
    executor->submit(plan.programs[0], stepOf({0}));
    executor->submitAdvanced(plan.programs[0]);
    executor->collect();
    executor->collect();
  };
  work();
  const std::vector<float> values = read<float>(result);
  for (int row = 0; row < 3; ++row)
    for (int column = 0; column < 8; ++column)
      EXPECT_EQ(values[8 * row + column], float((2 + row) * column) + 31.5F);

  EXPECT_THAT(executor->profile(plan.programs[2], work), ElementsAre(testing::SizeIs(3)));
  const auto steps = executor->profile(plan.programs[0], work);
  ASSERT_THAT(steps, ElementsAre(testing::SizeIs(2), testing::SizeIs(2)));
  EXPECT_EQ(steps[1][0].start, 0);
  EXPECT_EQ(steps[1][1].launch, 1);
  EXPECT_GT(steps[1][1].end, steps[1][0].end);
}

TEST_F(CudaExecutor, OversizedPlanIsRefusedBeforeAnyAllocation) {
  addBuffer(Kind::State, uint64_t(500e9));
  const uint64_t before = device->driverCalls().at("allocations");
  EXPECT_ERROR(load(), "needs 500.01 GB of GPU memory");
  EXPECT_EQ(device->driverCalls().at("allocations"), before);
  EXPECT_LE(openCudaDevice(0, 1 << 30)->availableBytes(), 1 << 30);
  EXPECT_ERROR(openCudaDevice(99), "no GPU cuda:99");
}

TEST_F(CudaExecutor, PagesTakeMemoryOnlyAsTheyAreCommitted) {
  constexpr uint64_t PageBytes = 1 << 20, Pages = 2048;
  const int pool = addBuffer(Kind::State, PageBytes);
  plan.buffers[pool].state.kind = StateLayout::Kind::Paged;
  const auto freeBytes = [] {
    size_t free = 0, total = 0;
    cuda::driver().cuMemGetInfo(&free, &total);
    return int64_t(free);
  };
  const int64_t before = freeBytes();
  executor = device->load(plan, {}, {.context = 64, .pages = Pages});
  EXPECT_LT(before - freeBytes(), 256 << 20);

  // The first bytes stay where they are, and a copy may span two growths.
  std::vector<int> values(3 * PageBytes / sizeof(int)), found(values.size());
  std::iota(values.begin(), values.end(), 0);
  const auto bytes = std::as_bytes(std::span(values));
  ASSERT_TRUE(executor->commit(pool, PageBytes));
  executor->write({pool}, bytes.first(PageBytes));
  EXPECT_ERROR(executor->write({pool, 9 * PageBytes}, bytes), "so no");
  ASSERT_TRUE(executor->commit(pool, PageBytes * Pages / 2));
  executor->write({pool, PageBytes}, bytes.subspan(PageBytes));
  executor->read({pool}, std::as_writable_bytes(std::span(found)));
  EXPECT_TRUE(found == values);
  EXPECT_GE(before - freeBytes(), int64_t(PageBytes * Pages / 2));
  executor.reset();
  EXPECT_LT(before - freeBytes(), 256 << 20);
}

TEST_F(CudaExecutor, OnSharedMemoryUploadedWeightsLeaveThePageCache) {
  if (!plan.target.sharesHostMemory)
    GTEST_SKIP() << "this GPU has memory of its own";
  const Checkpoint checkpoint = writeCheckpoint(2048, 1024, [](int, int) { return 1.0F; });
  addWeight({0, "w", {Encoding::BF16}, 1, 0, 2048, 1024});
  const MappedFile file(folder.path() / "model.safetensors");
  const auto cachedPages = [&] {
    std::vector<unsigned char> flags(file.size() / sysconf(_SC_PAGESIZE) + 1);
    EXPECT_EQ(mincore(const_cast<std::byte *>(file.data()), file.size(), flags.data()), 0);
    return std::ranges::count_if(flags, [](unsigned char flag) { return flag & 1; });
  };
  sync(); // Pages that are not yet written cannot be dropped.
  file.dropFromPageCache();
  if (cachedPages() > 0)
    GTEST_SKIP() << "this file system keeps its files in memory";
  readFile(file.path());
  ASSERT_GT(cachedPages(), 0);
  load({{&checkpoint}});
  EXPECT_EQ(cachedPages(), 0);
}

TEST_F(CudaExecutor, FaultInMidRunIsOneError) {
  if (!isEmulated())
    GTEST_SKIP() << "only the emulator faults on request";
  load();
  setenv("MLXCEL_EMULATOR_FAIL_AFTER", "1", 1);
  executor->submit(plan.programs[0], stepOf({0}));
  EXPECT_THAT(executor->collect(), ElementsAre(0));
  executor->submitAdvanced(plan.programs[0]);
  unsetenv("MLXCEL_EMULATOR_FAIL_AFTER");
  EXPECT_ERROR(executor->collect(), "CUDA_ERROR_LAUNCH_FAILED");
}

} // namespace
} // namespace mlxcel
