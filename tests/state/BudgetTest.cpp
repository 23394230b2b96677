#include "runtime/state/Budget.h"

#include "kernels/common/State.h"
#include "tests/support/ExpectError.h"

#include <random>

namespace mlxcel::state {
namespace {

constexpr uint64_t MB = 1'000'000, GB = 1000 * MB;

/// A model that is only its sizes.
struct Sized {
  Sized(uint64_t weights, uint64_t page, uint64_t slot) {
    plan.buffers = {{.kind = Buffer::Kind::Weight, .bytes = weights},
                    {.kind = Buffer::Kind::State, .state = {StateLayout::Kind::Paged, {}, page}},
                    {.kind = Buffer::Kind::State, .state = {StateLayout::Kind::PerSlot, {}, slot}}};
    plan.addEngineBuffers();
  }

  uint64_t required(Capacity capacity) const {
    uint64_t bytes = 0;
    for (const Buffer &buffer : plan.buffers)
      bytes += buffer.totalBytes(capacity);
    return bytes;
  }

  MemoryOffer offer(uint64_t bytes, bool isShared) const {
    return {bytes, isShared ? bytes : 64 * GB, isShared,
            [this](Capacity capacity) { return required(capacity); }};
  }

  Plan plan;
};

/// Llama-3.1-8B in Q4_K_M.
const Sized Llama(5 * GB, 8 << 20, 0);

TEST(Budget, OnSharedMemoryLeavesTheMachineRoom) {
  const Budget budget = divideMemory(Llama.plan, {131072, true, 4}, Llama.offer(110 * GB, true));
  EXPECT_EQ(budget.capacity.context, 131072);
  EXPECT_LT(Llama.required(budget.capacity), 70 * GB);
  // Unless requests need more at once, this is all that the pool grows to.
  EXPECT_EQ(budget.cache.idleBytes + budget.cache.hostPageBytes, 4 * GB);
}

TEST(Budget, CutsTheContextForOneSequenceAndNotForEverySlot) {
  const auto context = [](int slots) {
    return divideMemory(Llama.plan, {131072, true, slots}, Llama.offer(11 * GB, false))
        .capacity.context;
  };
  EXPECT_THAT(context(1), testing::AllOf(testing::Gt(39000), testing::Lt(41000)));
  EXPECT_EQ(context(8), context(1));
  EXPECT_EQ(divideMemory(Llama.plan, {131072, true}, Llama.offer(GB, false)).capacity.context,
            kernels::CacheBlock);
}

TEST(Budget, AddsSlotsFromWhatTheContextLeaves) {
  const Sized hybrid(17 * GB, 4 << 20, 170 * MB); // Qwen3.6-27B in Q4_K_M.
  const auto slots = [&](uint64_t bytes, bool isShared) {
    const MemoryOffer offer = hybrid.offer(bytes, isShared);
    const Capacity got = divideMemory(hybrid.plan, {262144, true, 4, {}, {}, 64}, offer).capacity;
    EXPECT_EQ(got.context, divideMemory(hybrid.plan, {262144, true, 4}, offer).capacity.context);
    EXPECT_LE(hybrid.required(got), bytes);
    return got.slots;
  };
  EXPECT_EQ(slots(80 * GB, false), 64);
  EXPECT_EQ(slots(110 * GB, true), 31);
  EXPECT_EQ(slots(20 * GB, false), 4);
}

TEST(Budget, TakesAShareOfASmallContainerForItsCache) {
  const Sized tiny(1000, 10, 0);
  const CacheLimits cache = divideMemory(tiny.plan, {64}, tiny.offer(9024, true)).cache;
  EXPECT_EQ(cache.idleBytes + cache.hostPageBytes + cache.hostSnapshotBytes, 2000U);
}

TEST(Budget, RefusesAContextThatTheUsersLimitCannotHold) {
  EXPECT_ERROR(divideMemory(Llama.plan, {.context = 8192, .stateBytes = 500 * MB},
                            Llama.offer(80 * GB, false)),
               "a context of 8192 needs 1.08 GB for its pages, but --kv-memory allows 500");
}

TEST(Budget, EverythingFitsTogether) {
  std::mt19937_64 random(1);
  const auto upTo = [&](uint64_t most) { return random() % most >> random() % 6; };
  for (int round = 0; round < 2000; ++round) {
    const Sized model(upTo(20 * GB), round % 7 ? 1 + upTo(16 * MB) : 0,
                      round % 3 ? upTo(200 * MB) : 0);
    MemoryWishes wishes{1 + int(upTo(300000)), round % 5 != 0, 1 + int(random() % 8)};
    if (random() % 3 == 0)
      wishes.cacheRam = upTo(GB);
    if (random() % 3 == 0 && wishes.mayCutContext)
      wishes.stateBytes = 40 * MB + upTo(10 * GB);
    MemoryOffer offer = model.offer(0, round % 2);
    const uint64_t wanted = bytesForContext(wishes, offer);
    const uint64_t least = wishes.mayCutContext ? model.required({64, wishes.slots, 2}) : wanted;
    offer.deviceBytes = least + upTo(100 * GB);

    const auto [capacity, cache] = divideMemory(model.plan, wishes, offer);
    const uint64_t onHost = cache.hostPageBytes + cache.hostSnapshotBytes;
    ASSERT_LE(model.required(capacity) + (offer.isShared ? onHost : 0), offer.deviceBytes) << round;
    ASSERT_LE(onHost + (offer.isShared ? cache.idleBytes : 0), wishes.cacheRam.value_or(4 * GB))
        << round;
    ASSERT_LE(capacity.pages * model.plan.pageBytes() + capacity.snapshotBytes,
              wishes.stateBytes.value_or(UINT64_MAX))
        << round;
    ASSERT_GE(capacity.pages, pagesFor(capacity.context)) << round;
    if (offer.deviceBytes >= wanted && !wishes.stateBytes) {
      ASSERT_EQ(capacity.context, wishes.context) << round;
    }
  }
}

} // namespace
} // namespace mlxcel::state
