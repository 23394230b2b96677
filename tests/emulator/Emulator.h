// Stands in for the CUDA driver, NVRTC, cuBLASLt, CUPTI and NCCL, so that the CUDA runtime and its
// kernels run without a GPU. It finds errors of logic, and says nothing of speed or races.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace mlxcel::emulator {

/// Fills memory that nothing has written: NaN as any float, -1 as an int.
constexpr unsigned char Poison = 0xFF;

/// What `MLXCEL_EMULATOR_ARCH` presents.
struct Gpu {
  const char *name;
  int architecture, multiprocessors;
  int threads, sharedKiB; // Of a multiprocessor.
  int l2MiB;
  uint64_t memoryBytes;
  bool integrated;

  int sharedBytesPerBlock() const { return (sharedKiB - 1) << 10; }
};

/// Null when the variable names no such GPU.
const Gpu *presentedGpu();

/// What a call gives before it does anything: a fault stays until the context is released.
CUresult contextStatus();
/// `contextStatus`, for a call that waits or allocates, which a capturing thread may not.
CUresult blockingCallStatus();
void raiseFault(CUresult status, const std::string &detail);

/// Queues work on the stream, or adds it to the graph being captured.
CUresult enqueue(CUstream stream, std::function<void()> work);

/// Whole pages with an inaccessible one at each end.
std::byte *mapGuarded(size_t bytes);
/// Whether the range is allocated, pinned or on the device.
bool isAllocated(const void *begin, size_t bytes);

/// Runs `work`, and tells CUPTI that a kernel of this name did.
void traced(const std::string &name, const std::function<void()> &work);

/// A module's image: this, then a shared object.
struct ImageHeader {
  char magic[8] = {'e', 'm', 'u', 'l', 'a', 't', 'e', 'd'};
  uint64_t bytes = 0;
};

} // namespace mlxcel::emulator
