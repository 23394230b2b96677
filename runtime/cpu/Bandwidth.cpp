#include "runtime/cpu/Bandwidth.h"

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

} // namespace

double measureReadBytesPerSecond(ThreadPool &pool, uint64_t bytes) {
  const int rows = std::max(1, int(bytes / RowBytes));
  const Pages memory(rows * RowBytes, Pages::Use::Dense);
  const Arguments args{.rowCount = rows, .scratch = memory.data()};
  // Processors differ in how many streams fill their queues.
  std::vector<Call> calls{{touch, &args, rows}};
  for (int round = 0; round < 4; ++round)
    calls.insert(calls.end(), {{read<1>, &args, rows}, {read<4>, &args, rows}});
  std::vector<Job::Time> boundaries(calls.size() + 1);
  pool.run({.calls = calls, .boundaries = boundaries.data()});

  auto best = Job::Time::duration::max();
  for (size_t call = 1; call < calls.size(); ++call)
    best = std::min(best, boundaries[call + 1] - boundaries[call]);
  return double(memory.size()) / std::chrono::duration<double>(best).count();
}

} // namespace mlxcel::cpu
