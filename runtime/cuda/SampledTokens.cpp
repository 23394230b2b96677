#include "runtime/cuda/SampledTokens.h"

#include "runtime/support/Error.h"

#include <chrono>
#include <limits>
#include <thread>

namespace mlxcel::cuda {
namespace {

using namespace std::chrono_literals;

constexpr int Awaited = std::numeric_limits<int>::min();
/// After this long, the lateness of a nap is a small part of the step.
constexpr auto SpinTime = 5ms;
constexpr auto Nap = 50us;

} // namespace

std::atomic_ref<int> SampledTokens::token(int ticket, int row) const {
  return std::atomic_ref(reinterpret_cast<int *>(memory.data())[ticket * stride + row]);
}

void SampledTokens::expect(int rows) {
  if (uncollected.size() == kernels::Tickets - 1)
    fail("{} decode steps are already waiting to be collected", uncollected.size());
  const int ticket = std::exchange(upcoming, (upcoming + 1) % kernels::Tickets);
  for (int row = 0; row < rows; ++row)
    token(ticket, row) = Awaited;
  uncollected.push_back({ticket, rows});
}

bool SampledTokens::hasArrived(Expected step) const {
  for (int row = 0; row < step.rows; ++row)
    if (token(step.ticket, row) == Awaited)
      return false;
  return true;
}

void SampledTokens::await(Expected step, const Stream &stream) {
  ++driver().polledWaits;
  // With a later step queued the device stays busy, so nothing waits on the host.
  const bool isUrgent = uncollected.empty();
  // Rounds of drafting take about as long as each other, so it is awake when this one should end.
  const auto expected = lastWait;
  const auto start = std::chrono::steady_clock::now();
  while (!hasArrived(step)) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (isUrgent && (waited < SpinTime || std::chrono::abs(waited - expected) < expected / 16))
      std::this_thread::yield();
    else if (stream.isIdle()) // A fault never writes a token, but shows here.
      return;
    else
      std::this_thread::sleep_for(Nap + std::min<std::chrono::nanoseconds>(waited / 128, 1ms));
  }
  lastWait = std::chrono::steady_clock::now() - start;
}

std::vector<int> SampledTokens::collect(const Stream &stream) {
  if (uncollected.empty())
    fail("there is no decode step to collect");
  const Expected step = uncollected.front();
  uncollected.pop_front();
  await(step, stream);
  collected = step.ticket;
  std::vector<int> tokens(step.rows);
  for (int row = 0; row < step.rows; ++row) {
    const int written = token(step.ticket, row);
    tokens[row] = written == Awaited ? kernels::InvalidToken : written;
  }
  return tokens;
}

std::span<const kernels::LogprobReport> SampledTokens::collectedReports() const {
  return {reinterpret_cast<const kernels::LogprobReport *>(reports.data()) + collected * stride,
          size_t(stride)};
}

} // namespace mlxcel::cuda
