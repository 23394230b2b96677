// The primitives must give the same results here and on a GPU, and the emulator must catch the
// mistakes that it is kept for.
#include "tests/cuda/HandPlan.h"

#include <bit>

namespace mlxcel {
namespace {

constexpr const char *Source = R"(
#define OUT operand<int>(args, 0)[threadIdx.x]
KERNEL(exchange) {
  __shared__ int sums[3];
  if (threadIdx.x >= 96)
    return;
  int sum = threadIdx.x;
  for (int step = 1; step < 32; step *= 2)
    sum += __shfl_xor_sync(~0U, sum, step);
  const int votes = __popc(__ballot_sync(~0U, threadIdx.x % 4 == 0));
  const int largest = __reduce_max_sync(threadIdx.x % 32 < 16 ? 0xFFFFU : ~0xFFFFU, threadIdx.x);
  if (threadIdx.x % 32 == 5)
    sums[threadIdx.x / 32] = sum;
  __syncthreads();
  OUT = sums[0] + sums[1] + sums[2] + votes + largest + __shfl_up_sync(~0U, threadIdx.x, 1, 8);
}
// C[16][8] = A[16][16] * B[16][8], with A[i][k] = i - k and B[k][j] = k * j % 5.
KERNEL(halves) {
  u32 *a = reinterpret_cast<u32 *>(sharedMemory()), *b = a + 128;
  const int lane = threadIdx.x;
  for (int at = lane; at < 128; at += 32) {
    const int row = at / 8, k = at % 8 * 2, j = at % 4 * 2, depth = at / 4;
    a[at] = packHalves(float(row - k), float(row - k - 1));
    b[at] = packHalves(float(depth * j % 5), float(depth * (j + 1) % 5));
  }
  __syncwarp();
  u32 left[4], right[4];
  loadMatrices(left, a + lane % 16 * 8 + lane / 16 * 4);
  loadMatrices<true>(right, b + lane * 4);
  float sum[4] = {};
  mmaHalf(sum, left, right[0], right[1]);
  for (int i = 0; i < 4; ++i)
    operand<int>(args, 0)[(lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = int(sum[i]);
}
// The same over 32 bytes, whole and in halves.
KERNEL(bytes) {
  const int lane = threadIdx.x;
  u32 a[4] = {}, b[2] = {};
  for (int word = 0; word < 4; ++word)
    for (int i = 0; i < 4; ++i) {
      const int k = word / 2 * 16 + lane % 4 * 4 + i;
      a[word] |= u32(lane / 4 + word % 2 * 8 - k & 255) << 8 * i;
      b[word / 2] |= u32(k * (lane / 4) % 5) << 8 * i;
    }
  int whole[4], low[4], high[4];
  mmaBytes<true>(whole, a, b[0], b[1], 5);
  mmaBytes<true>(low, a[0], a[1], b[0], 2);
  mmaBytes<true>(high, a[2], a[3], b[1], 3);
  for (int i = 0; i < 4; ++i)
    operand<int>(args, 0)[(lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] =
        whole[i] == low[i] + high[i] ? whole[i] - 5 : -1;
}
KERNEL(rounding) {
  const float values[] = {1.00048828125F, 1.00146484375F, 65519.0F, -65520.0F, 0x1.8p-24F};
  OUT = packHalves(values[threadIdx.x], 0.0F) | packBFloats(0.0F, 257.0F + 2 * threadIdx.x);
}
KERNEL(copies) {
  int *shared = reinterpret_cast<int *>(sharedMemory()), *out = operand<int>(args, 0);
  copyAsync(shared, args.rows);
  commitCopies();
  copyAsync(shared + 4, args.rows);
  commitCopies();
  waitForCopies<1>();
  out[0] = shared[0], out[1] = shared[4];
  __shared__ volatile int unwritten;
  out[2] = unwritten, out[3] = out[100];
}
KERNEL(overrun) { operand<int>(args, 0)[128] = 1; }
KERNEL(overrunShared) { sharedMemory()[1024] = 1; }
KERNEL(misaligned) { OUT = reinterpret_cast<uint4 *>(operand<int>(args, 0) + 2)->x; }
KERNEL(diverged) { threadIdx.x ? __syncthreads() : __syncwarp(); }
)";

class Primitives : public HandPlan {
protected:
  std::vector<int> run(const std::string &function, int threads, int launches = 1) {
    compile(Source);
    const int out = addBuffer(Buffer::Kind::Exchange, 128 * sizeof(int));
    const Launch once = launch(function, {{out}}, threads, {}, 1024);
    plan.programs = {{.mode = Mode::Prefill, .launches = std::vector(launches, once)}};
    load();
    executor->submit(plan.programs[0], stepOf({42}));
    return read<int>(out);
  }

  void expectProduct(const std::string &function, int depth) {
    const std::vector<int> product = run(function, 32);
    for (int at = 0; at < 128; ++at) {
      int expected = 0;
      for (int k = 0; k < depth; ++k)
        expected += (at / 8 - k) * (k * (at % 8) % 5);
      ASSERT_EQ(product[at], expected) << at;
    }
  }
};

TEST_F(Primitives, LanesAndWarpsExchange) {
  const std::vector<int> out = run("exchange", 128);
  for (int thread = 0; thread < 96; ++thread)
    ASSERT_EQ(out[thread], 95 * 48 + 8 + (thread | 15) + (thread % 8 ? thread - 1 : thread));
}

TEST_F(Primitives, MultipliesHalves) { expectProduct("halves", 16); }
TEST_F(Primitives, MultipliesBytes) { expectProduct("bytes", 32); }

TEST_F(Primitives, RoundsToEven) {
  const std::vector<int> out = run("rounding", 5);
  EXPECT_THAT(std::span(out).first(5),
              testing::ElementsAre(0x43803C00, 0x43823C02, 0x43827BFF, 0x4384FC00, 0x43840002));
}

class Emulator : public Primitives {
protected:
  void SetUp() override {
    if (!isEmulated())
      GTEST_SKIP() << "these are undefined on a GPU";
    Primitives::SetUp();
  }
};

TEST_F(Emulator, PoisonsWhatWasNotWrittenOrWaitedFor) {
  const std::vector<int> out = run("copies", 1);
  EXPECT_THAT(std::span(out).first(4), testing::ElementsAre(42, -1, -1, -1));
}

TEST_F(Emulator, CatchesOverrun) { EXPECT_ERROR(run("overrun", 1), "outside its memory"); }
TEST_F(Emulator, CatchesSharedOverrun) { EXPECT_ERROR(run("overrunShared", 1), "outside its"); }
TEST_F(Emulator, CatchesMisalignment) { EXPECT_ERROR(run("misaligned", 1), "misaligned address"); }
TEST_F(Emulator, CatchesDeadlock) { EXPECT_ERROR(run("diverged", 32), "different barriers"); }
TEST_F(Emulator, CatchesOversizedBlock) { EXPECT_ERROR(run("copies", 1025), "at kernel copies"); }

TEST_F(Emulator, CatchesMissingWait) {
  if (!plan.target.dependentLaunch)
    GTEST_SKIP() << "this GPU has no dependent launch";
  EXPECT_ERROR(run("rounding", 5, 2), "no thread waited");
}

} // namespace
} // namespace mlxcel
