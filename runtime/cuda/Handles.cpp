#include "runtime/cuda/Handles.h"

#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

#include <unistd.h>

namespace mlxcel::cuda {
namespace {

/// The driver reserves a stack for every thread that the GPU can hold: by default 1 KiB, which
/// makes 277 MB on an H100. It grows them for a kernel that needs more.
constexpr size_t StackBytes = 64;

thread_local bool capturing = false;

} // namespace

bool Context::isUnderWsl = access("/dev/dxg", F_OK) == 0;

Context::Context(CUdevice device) : device(device) {
  driver().cuDevicePrimaryCtxRetain(&context, device);
  enter();
  if (areOursAlone)
    driver().cuCtxSetLimit.unchecked(CU_LIMIT_STACK_SIZE, StackBytes);
}

Context::~Context() { driver().cuDevicePrimaryCtxRelease.unchecked(device); }

DeviceMemory::DeviceMemory(uint64_t bytes) {
  CUdeviceptr address = 0;
  const CUresult status = bytes ? driver().cuMemAlloc.unchecked(&address, bytes) : CUDA_SUCCESS;
  if (status == CUDA_ERROR_OUT_OF_MEMORY)
    fail("the GPU ran out of memory for {} more: did another program take it?", humanBytes(bytes));
  if (status != CUDA_SUCCESS)
    failCall("cuMemAlloc", status);
  memory.reset(reinterpret_cast<std::byte *>(address));
}

void DeviceMemory::Free::operator()(std::byte *memory) const {
  driver().cuMemFree.unchecked(deviceAddress(memory));
}

PinnedMemory::PinnedMemory(uint64_t bytes) {
  void *address = nullptr;
  if (bytes)
    driver().cuMemHostAlloc(&address, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  memory.reset(static_cast<std::byte *>(address));
}

std::byte *PinnedMemory::deviceData() const {
  CUdeviceptr address = 0;
  driver().cuMemHostGetDevicePointer(&address, data(), 0);
  return reinterpret_cast<std::byte *>(address);
}

void PinnedMemory::Free::operator()(std::byte *memory) const {
  driver().cuMemFreeHost.unchecked(memory);
}

PinnedRange::PinnedRange(std::span<std::byte> range) {
  if (!range.empty() && !driver().cuMemHostRegister.unchecked(range.data(), range.size(), 0))
    pinned.reset(range.data());
}

void PinnedRange::Unpin::operator()(std::byte *memory) const {
  driver().cuMemHostUnregister.unchecked(memory);
}

Stream::Stream() {
  CUstream created = nullptr;
  driver().cuStreamCreate(&created, CU_STREAM_NON_BLOCKING);
  stream.reset(created);
}

bool Stream::isIdle() const {
  const CUresult status = driver().cuStreamQuery.unchecked(*this);
  if (status != CUDA_SUCCESS && status != CUDA_ERROR_NOT_READY)
    failCall("a running kernel", status);
  return status == CUDA_SUCCESS;
}

void Stream::launch(const Owned<CUgraphExec> &graph) const {
  driver().cuGraphLaunch(graph.get(), *this);
  if (Context::isUnderWsl)
    driver().cuStreamQuery.unchecked(*this);
}

Owned<CUgraphExec> Stream::capture(const std::function<void()> &record) const {
  CUgraph captured = nullptr;
  driver().cuStreamBeginCapture(*this, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  capturing = true;
  try {
    record();
  } catch (...) {
    capturing = false;
    driver().cuStreamEndCapture.unchecked(*this, &captured);
    const Owned<CUgraph> abandoned(captured);
    throw;
  }
  capturing = false;
  driver().cuStreamEndCapture(*this, &captured);
  const Owned<CUgraph> graph(captured);

  CUgraphExec instantiated = nullptr;
  driver().cuGraphInstantiate(&instantiated, captured, 0);
  Owned<CUgraphExec> executable(instantiated);
  driver().cuGraphUpload(instantiated, *this); // Or the first launch would do it.
  return executable;
}

Owned<CUevent> makeEvent() {
  CUevent event = nullptr;
  driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  return Owned<CUevent>(event);
}

bool hasHappened(const Owned<CUevent> &event) {
  const CUresult status = driver().cuEventQuery.unchecked(event.get());
  if (status != CUDA_SUCCESS && status != CUDA_ERROR_NOT_READY)
    failCall("cuEventQuery", status);
  return status == CUDA_SUCCESS;
}

Owned<CUmodule> loadModule(const std::string &image) {
  CUmodule module = nullptr;
  driver().cuModuleLoadData(&module, image.c_str());
  return Owned<CUmodule>(module);
}

void launchKernel(CUfunction function, const LaunchShape &shape, void *argument, CUstream stream) {
  CUlaunchAttribute dependent{};
  dependent.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  dependent.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{.gridDimX = shape.grid[0],
                              .gridDimY = shape.grid[1],
                              .gridDimZ = shape.grid[2],
                              .blockDimX = shape.threads,
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = shape.sharedBytes,
                              .hStream = stream,
                              .attrs = shape.dependent ? &dependent : nullptr,
                              .numAttrs = shape.dependent ? 1U : 0U};
  driver().capturedKernels += capturing;
  driver().cuLaunchKernelEx(&config, function, &argument, nullptr);
}

} // namespace mlxcel::cuda
