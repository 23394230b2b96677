#include "runtime/cuda/Bandwidth.h"

#include "runtime/cuda/Handles.h"
#include "runtime/cuda/Nvrtc.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <chrono>

namespace mlxcel::cuda {
namespace {

constexpr unsigned Threads = 256, LoadsPerThread = 8;
constexpr uint64_t BlockBytes = Threads * LoadsPerThread * 16;

/// The store never happens, but the compiler cannot know that, so it keeps the loads.
constexpr const char *Source = R"(
struct Span { uint4 *data; };
extern "C" __global__ void read_all(const __grid_constant__ Span span) {
  uint4 *first = span.data + (unsigned long long)blockIdx.x * Threads * Loads + threadIdx.x;
  unsigned bits = 0;
#pragma unroll
  for (int i = 0; i < Loads; ++i) {
    const uint4 value = first[i * Threads];
    bits |= value.x ^ value.y ^ value.z ^ value.w;
  }
  if (bits)
    first->x = bits;
}
)";

} // namespace

double measureReadBandwidth(const Target &target, uint64_t maxBytes) {
  const uint64_t blocks = std::min<uint64_t>(16 * target.l2Bytes, maxBytes) / BlockBytes;
  if (!blocks)
    fail("the GPU has no free memory in which to measure its bandwidth");
  const std::string source =
      fmt::format("constexpr int Threads = {}, Loads = {};{}", Threads, LoadsPerThread, Source);
  const Owned<CUmodule> module =
      loadModule(compileCuda({"read_all.cu", source}, {}, {}, target.isa).cubin);
  CUfunction function = nullptr;
  driver().cuModuleGetFunction(&function, module.get(), "read_all");

  const DeviceMemory memory(blocks * BlockBytes);
  const Stream stream;
  std::byte *data = memory.data();
  driver().cuMemsetD8Async(deviceAddress(data), 0x5A, blocks * BlockBytes, stream);
  driver().cuStreamSynchronize(stream);

  // Longer and longer batches, until the launch and the wait are lost in one.
  using Clock = std::chrono::steady_clock;
  double best = 0;
  for (int passes = 1;; passes *= 2) {
    const auto start = Clock::now();
    for (int pass = 0; pass < passes; ++pass)
      launchKernel(function, {{unsigned(blocks), 1, 1}, Threads}, static_cast<void *>(&data),
                   stream);
    driver().cuStreamSynchronize(stream);
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    best = std::max(best, double(passes * blocks * BlockBytes) / seconds);
    if (passes > 1 && seconds > 0.02)
      return best;
  }
}

} // namespace mlxcel::cuda
