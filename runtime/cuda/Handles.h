// The driver's objects as owners. Their context must be current when they are made and destroyed.
#pragma once

#include "runtime/cuda/Driver.h"

#include <array>
#include <functional>
#include <memory>
#include <span>

namespace mlxcel::cuda {

/// After a fault every call fails, so releasing reports nothing.
struct Release {
  void operator()(CUstream stream) const { driver().cuStreamDestroy.unchecked(stream); }
  void operator()(CUevent event) const { driver().cuEventDestroy.unchecked(event); }
  void operator()(CUmodule module) const { driver().cuModuleUnload.unchecked(module); }
  void operator()(CUgraph graph) const { driver().cuGraphDestroy.unchecked(graph); }
  void operator()(CUgraphExec graph) const { driver().cuGraphExecDestroy.unchecked(graph); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// A device's primary context, which cuBLASLt uses too.
class Context {
public:
  explicit Context(CUdevice device);
  ~Context();
  Context(const Context &) = delete;
  Context &operator=(const Context &) = delete;

  /// See `claimCudaContexts`.
  static inline bool areOursAlone = false;

  /// Whether Windows drives the GPU, as it does under WSL2.
  static bool isUnderWsl;

  /// Every thread calls this before it calls the driver.
  void enter() const { driver().cuCtxSetCurrent.unchecked(context); }

private:
  CUdevice device;
  CUcontext context = nullptr;
};

/// Kernels and cuBLASLt take pointers; the driver takes integers.
inline CUdeviceptr deviceAddress(const void *pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

class DeviceMemory {
public:
  DeviceMemory() = default;
  explicit DeviceMemory(uint64_t bytes);

  /// Not for the host to read.
  std::byte *data() const { return memory.get(); }

private:
  struct Free {
    void operator()(std::byte *memory) const;
  };
  std::unique_ptr<std::byte, Free> memory;
};

/// Host memory that the device copies at full speed, and that kernels can address.
class PinnedMemory {
public:
  PinnedMemory() = default;
  explicit PinnedMemory(uint64_t bytes);

  std::byte *data() const { return memory.get(); }
  std::byte *deviceData() const;

private:
  struct Free {
    void operator()(std::byte *memory) const;
  };
  std::unique_ptr<std::byte, Free> memory;
};

/// Pins memory that is already there. False if the driver would not, which only slows copies.
class PinnedRange {
public:
  explicit PinnedRange(std::span<std::byte> range);

  explicit operator bool() const { return bool(pinned); }

private:
  struct Unpin {
    void operator()(std::byte *memory) const;
  };
  std::unique_ptr<std::byte, Unpin> pinned;
};

/// Waits for its work when it is destroyed, so declare it after the memory which that work uses.
class Stream {
public:
  Stream();
  ~Stream() { drain(); }

  operator CUstream() const { return stream.get(); }
  void drain() const { driver().cuStreamSynchronize.unchecked(stream.get()); }
  /// Throws if the device has failed.
  bool isIdle() const;

  /// Under WSL2 a launch waits in the driver until something asks about the stream, so there this
  /// asks.
  void launch(const Owned<CUgraphExec> &graph) const;

  /// The graph of what `record` queues on this stream, ready to launch.
  Owned<CUgraphExec> capture(const std::function<void()> &record) const;

private:
  Owned<CUstream> stream;
};

Owned<CUevent> makeEvent();
/// Whether the work before its last recording is done. Throws if the device has failed.
bool hasHappened(const Owned<CUevent> &event);
Owned<CUmodule> loadModule(const std::string &image);

struct LaunchShape {
  std::array<unsigned, 3> grid{1, 1, 1};
  unsigned threads = 1;
  unsigned sharedBytes = 0;
  /// May start while the kernel before it in the stream still runs.
  bool dependent = false;
};

/// `argument` points to the kernel's one parameter, which is copied.
void launchKernel(CUfunction function, const LaunchShape &shape, void *argument, CUstream stream);

} // namespace mlxcel::cuda
