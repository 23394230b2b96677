#include "runtime/cpu/Probes.h"

#include <algorithm>
#include <cstring>

namespace mlxcel::cpu {
namespace {

using kernels::Arguments;
using kernels::Worker;

// A row of the probe is this many bytes, and `Arguments::scratch` holds them.
constexpr uint64_t RowBytes = 1 << 20;

std::span<char> ownBytes(const Arguments &args, const Worker &worker) {
  const kernels::Range rows = worker.items(args.rowCount);
  return {static_cast<char *>(args.scratch) + rows.begin * RowBytes,
          (rows.end - rows.begin) * RowBytes};
}

/// Untouched pages all map one page of zeros, which would be read from the cache.
void touch(const Arguments &args, const Worker &worker) {
  std::ranges::fill(ownBytes(args, worker), 1);
}

/// One load brings in a whole line, so the probe needs no particular instruction set.
template <int Streams>
void read(const Arguments &args, const Worker &worker) {
  const std::span<char> bytes = ownBytes(args, worker);
  const size_t length = bytes.size() / Streams;
  for (const char *line = bytes.data(); line < bytes.data() + length; line += 64)
    for (int stream = 0; stream < Streams; ++stream) {
      __builtin_prefetch(line + stream * length + 8192 / Streams);
      static_cast<void>(*static_cast<const volatile char *>(line + stream * length));
    }
}

/// Enough independent sums to hide a multiply-add's latency, and few enough for 16 registers.
constexpr int Sums = 12;
constexpr int RoundsPerShare = 1 << 16;

template <int Lanes>
struct Floats {
  using Vector [[gnu::vector_size(Lanes * sizeof(float))]] = float;
};

/// Its values pass through a volatile, so that the compiler can neither fold nor drop the loop.
template <int Lanes>
MLXCEL_INLINE void multiplyAndAdd(const Worker &worker) {
  using Vector = typename Floats<Lanes>::Vector;
  volatile float opaque = 0.5F;
  const Vector half = Vector{} + opaque;
  Vector sums[Sums];
  for (Vector &sum : sums)
    sum = half * opaque;
  for (int round = 0; round < (worker.shares.end - worker.shares.begin) * RoundsPerShare; ++round)
#pragma GCC unroll 12
    for (Vector &sum : sums)
      sum = sum * half + half;
  for (const Vector &sum : sums)
    for (int lane = 0; lane < Lanes; ++lane)
      opaque = sum[lane];
}

struct Probe {
  kernels::KernelFunction function;
  int lanes;
};

#ifdef __x86_64__
[[gnu::target("avx512f")]] void withAvx512(const Arguments &, const Worker &worker) {
  multiplyAndAdd<16>(worker);
}
[[gnu::target("avx2,fma")]] void withAvx2(const Arguments &, const Worker &worker) {
  multiplyAndAdd<8>(worker);
}
#endif

Probe probeFor([[maybe_unused]] std::string_view isa) {
#ifdef __x86_64__
  if (isa.starts_with("avx512"))
    return {withAvx512, 16};
  if (isa == "avx2")
    return {withAvx2, 8};
#endif
  return {[](const Arguments &, const Worker &worker) { multiplyAndAdd<4>(worker); }, 4};
}

double secondsOfFastest(ThreadPool &pool, std::span<const Call> calls) {
  std::vector<Job::Time> boundaries(calls.size() + 1);
  pool.run({.calls = calls, .boundaries = boundaries.data()});
  auto best = Job::Time::duration::max();
  for (size_t call = 0; call < calls.size(); ++call)
    best = std::min(best, boundaries[call + 1] - boundaries[call]);
  return std::chrono::duration<double>(best).count();
}

} // namespace

double measureReadBytesPerSecond(ThreadPool &pool, uint64_t bytes) {
  const int rows = std::max(1, int(bytes / RowBytes));
  const Pages memory(rows * RowBytes, Pages::Use::Dense);
  const Arguments args{.rowCount = rows, .scratch = memory.data()};
  const Call touching{touch, &args, rows};
  pool.run({.calls = {&touching, 1}});
  // Processors differ in how many streams fill their queues.
  std::vector<Call> calls;
  for (int round = 0; round < 4; ++round)
    calls.insert(calls.end(), {{read<1>, &args, rows}, {read<4>, &args, rows}});
  return double(memory.size()) / secondsOfFastest(pool, calls);
}

double measureFloatProductsPerSecond(ThreadPool &pool, std::string_view isa) {
  constexpr int Passes = 6, SharesPerThread = 8;
  const Probe probe = probeFor(isa);
  const int shares = SharesPerThread * pool.threads();
  const Arguments args{};
  const std::vector<Call> calls(Passes, {probe.function, &args, shares});
  return double(shares) * RoundsPerShare * Sums * probe.lanes / secondsOfFastest(pool, calls);
}

} // namespace mlxcel::cpu
