// A thread plays the GPU. The values that cross are plain memory, so that ThreadSanitizer reports
// any that the flags fail to order.
#include "runtime/cuda/HostWorker.h"

#include "tests/support/ExpectError.h"

#include <ctime>
#include <future>
#include <random>

namespace mlxcel::cuda {
namespace {

using namespace std::chrono_literals;

void dawdle(std::minstd_rand &random) {
  if (random() % 2)
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 16 ? random() % 100 : 3000));
}

class HandOver : public testing::TestWithParam<bool> {
protected:
  /// As the kernels do it or, with the parameter, as a host node does.
  void sendAndWait(HostWorker &worker) {
    if (GetParam())
      return worker.relay();
    const kernels::u64 number = ++std::atomic_ref(flags.sent);
    while (std::atomic_ref(flags.answered) < number)
      std::this_thread::sleep_for(10us);
  }

  kernels::HandOverFlags flags{};
};

TEST_P(HandOver, EveryAnswerArrivesWhateverTheDelays) {
  constexpr int Steps = 40, Layers = 5;
  int request = 0, reply = 0;
  std::minstd_rand hostRandom(1), gpuRandom(2);
  HostWorker worker(flags, 60s);
  const auto post = [&](int step) {
    return worker.post(Layers, [&, step](int layer) {
      dawdle(hostRandom);
      reply = request + 100 * step + layer;
    });
  };
  const std::jthread gpu([&] {
    for (int count = 0; count < Steps * Layers; ++count) {
      dawdle(gpuRandom);
      request = 7 * count;
      sendAndWait(worker);
      EXPECT_EQ(reply, 7 * count + 100 * (count / Layers) + count % Layers);
    }
  });
  uint64_t oldest = post(0);
  for (int step = 1; step < Steps; ++step)
    worker.await(std::exchange(oldest, post(step)), [] {});
  worker.await(oldest, [] {});
}

TEST_P(HandOver, FailedWorkerGivesItsErrorAndFreesTheGpu) {
  HostWorker worker(flags, 60s);
  const uint64_t last = worker.post(3, [](int) { fail("the disk went away"); });
  for (int layer = 0; layer < 3; ++layer)
    sendAndWait(worker);
  EXPECT_ERROR(worker.await(last, [] {}), "the disk went away");
}

TEST_P(HandOver, SilentGpuIsAnError) {
  HostWorker worker(flags, 300ms);
  const uint64_t last = worker.post(2, [](int) {});
  std::atomic_ref(flags.sent) = 1;
  EXPECT_ERROR(worker.await(last, [] {}), "the GPU kept the CPU waiting");
}

TEST_P(HandOver, StoppingAtAnyPointFreesTheGpu) {
  std::minstd_rand random(3);
  for (int round = 0; round < 20; ++round) {
    flags = {};
    HostWorker worker(flags, 60s);
    worker.post(10, [](int) {});
    const std::jthread gpu([&] {
      for (int layer = 0; layer < 10; ++layer)
        sendAndWait(worker);
    });
    dawdle(random);
    EXPECT_TRUE(worker.stop());
  }
}

INSTANTIATE_TEST_SUITE_P(, HandOver, testing::Bool(),
                         [](const auto &info) { return info.param ? "HostNodes" : "Flags"; });

TEST(HostWorker, StuckWorkerIsAnErrorAndIsNotWaitedFor) {
  kernels::HandOverFlags flags{};
  std::promise<void> entered, released;
  HostWorker worker(flags, 100ms);
  const uint64_t last = worker.post(1, [&](int) {
    entered.set_value();
    released.get_future().wait();
  });
  std::atomic_ref(flags.sent) = 1;
  entered.get_future().wait();
  worker.relay();
  EXPECT_ERROR(worker.await(last, [] {}), "kept the GPU waiting for more than 0.1 s");
  EXPECT_FALSE(worker.stop());
  released.set_value();
}

TEST(HostWorker, IdleWorkerUsesNoCpu) {
  kernels::HandOverFlags flags{};
  HostWorker worker(flags, 60s);
  const uint64_t last = worker.post(1, [](int) {});
  worker.relay();
  worker.await(last, [] {});
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(200ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 200);
}

} // namespace
} // namespace mlxcel::cuda
