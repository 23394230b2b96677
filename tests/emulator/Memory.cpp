// Allocations are poisoned, and end at a page that faults.
#include "tests/emulator/Emulator.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>
#include <vector>

namespace mlxcel::emulator {
namespace {

constexpr size_t PageBytes = 64 << 10; // The largest that a host has.
constexpr size_t PoisonBytes = 2 << 20;

struct Allocation {
  std::byte *mapping; // Null for memory that was only registered.
  size_t mappedBytes, bytes;
  bool onDevice;
};

std::mutex allocationsLock;
std::map<const std::byte *, Allocation> allocations;

size_t roundUp(size_t bytes, size_t multiple) {
  return (bytes + multiple - 1) / multiple * multiple;
}

/// Maps one poisoned file over and over, so that memory costs nothing until it is written.
void poison(std::byte *pages, size_t bytes) {
  static const int file = [] {
    const int created = memfd_create("poison", MFD_CLOEXEC);
    const std::vector<unsigned char> contents(PoisonBytes, Poison);
    if (write(created, contents.data(), PoisonBytes) != PoisonBytes)
      std::abort();
    return created;
  }();
  for (size_t done = 0; done < bytes; done += PoisonBytes)
    if (mmap(pages + done, std::min(PoisonBytes, bytes - done), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, 0) == MAP_FAILED)
      std::abort();
}

size_t freeDeviceBytes() {
  const std::lock_guard lock(allocationsLock);
  size_t bytes = presentedGpu()->memoryBytes;
  for (const auto &[address, allocation] : allocations)
    bytes -= allocation.onDevice ? allocation.bytes : 0;
  return bytes;
}

CUresult allocate(void *result, size_t bytes, bool onDevice) {
  if (const CUresult status = blockingCallStatus())
    return status;
  if (!bytes)
    return CUDA_ERROR_INVALID_VALUE;
  if (onDevice && bytes > freeDeviceBytes())
    return CUDA_ERROR_OUT_OF_MEMORY;
  const size_t mappedBytes = roundUp(bytes, PageBytes);
  std::byte *mapping = mapGuarded(mappedBytes);
  poison(mapping, mappedBytes);
  const std::byte *address = mapping + mappedBytes - roundUp(bytes, 256);
  std::memcpy(result, static_cast<const void *>(&address), sizeof address);
  const std::lock_guard lock(allocationsLock);
  allocations[address] = {mapping, mappedBytes, bytes, onDevice};
  return CUDA_SUCCESS;
}

CUresult release(const void *address) {
  const std::lock_guard lock(allocationsLock);
  const auto node = allocations.extract(static_cast<const std::byte *>(address));
  if (!node)
    return CUDA_ERROR_INVALID_VALUE;
  if (node.mapped().mapping)
    munmap(node.mapped().mapping - PageBytes, node.mapped().mappedBytes + 2 * PageBytes);
  return CUDA_SUCCESS;
}

void *pointer(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

} // namespace

std::byte *mapGuarded(size_t bytes) {
  void *all = mmap(nullptr, bytes + 2 * PageBytes, PROT_NONE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  std::byte *inside = static_cast<std::byte *>(all) + PageBytes;
  if (all == MAP_FAILED || mprotect(inside, bytes, PROT_READ | PROT_WRITE))
    std::abort();
  return inside;
}

bool isAllocated(const void *begin, size_t bytes) {
  const auto *first = static_cast<const std::byte *>(begin);
  const std::lock_guard lock(allocationsLock);
  auto holder = allocations.upper_bound(first);
  if (holder-- == allocations.begin())
    return false;
  // A range that grew is several mappings, with no gap between them.
  const std::byte *end = holder->first;
  for (; holder != allocations.end() && holder->first == end; ++holder)
    end += holder->second.bytes;
  return first + bytes <= end;
}

} // namespace mlxcel::emulator

using namespace mlxcel::emulator;

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  *free = freeDeviceBytes();
  *total = presentedGpu()->memoryBytes;
  return contextStatus();
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) { return allocate(address, bytes, true); }
CUresult cuMemFree(CUdeviceptr address) { return release(pointer(address)); }
CUresult cuMemGetAllocationGranularity(size_t *granule, const CUmemAllocationProp *,
                                       CUmemAllocationGranularity_flags) {
  *granule = PoisonBytes;
  return contextStatus();
}

/// Addresses with no memory behind them fault.
CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t, CUdeviceptr,
                             unsigned long long) {
  void *start = mmap(nullptr, bytes + PageBytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  *address = reinterpret_cast<CUdeviceptr>(start);
  return start == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : contextStatus();
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  return munmap(pointer(address), bytes + PageBytes) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

/// The handle is the size. The memory is taken when it is mapped.
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *, unsigned long long) {
  *handle = bytes;
  if (bytes == 0 || bytes % PoisonBytes)
    return CUDA_ERROR_INVALID_VALUE;
  return bytes > freeDeviceBytes() ? CUDA_ERROR_OUT_OF_MEMORY : blockingCallStatus();
}

CUresult cuMemRelease(CUmemGenericAllocationHandle) { return CUDA_SUCCESS; }

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t, CUmemGenericAllocationHandle handle,
                  unsigned long long) {
  if (bytes != handle || isAllocated(pointer(address), 1))
    return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard lock(allocationsLock);
  allocations[static_cast<std::byte *>(pointer(address))] = {.bytes = bytes, .onDevice = true};
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *, size_t) {
  if (!isAllocated(pointer(address), bytes))
    return CUDA_ERROR_INVALID_VALUE;
  poison(static_cast<std::byte *>(pointer(address)), bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  mprotect(pointer(address), bytes, PROT_NONE);
  return release(pointer(address));
}

CUresult cuMemFreeHost(void *address) { return release(address); }

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned) {
  return allocate(static_cast<void *>(address), bytes, false);
}

CUresult cuMemHostRegister(void *address, size_t bytes, unsigned) {
  const std::lock_guard lock(allocationsLock);
  allocations[static_cast<std::byte *>(address)] = {.bytes = bytes};
  return blockingCallStatus();
}

CUresult cuMemHostUnregister(void *address) { return release(address); }

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned) {
  *address = reinterpret_cast<CUdeviceptr>(host);
  return isAllocated(host, 1) ? contextStatus() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  if (!isAllocated(pointer(to), bytes))
    return CUDA_ERROR_INVALID_VALUE;
  return enqueue(stream, [=] { std::memset(pointer(to), value, bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  if (!isAllocated(pointer(to), bytes) || !isAllocated(pointer(from), bytes))
    return CUDA_ERROR_INVALID_VALUE;
  return enqueue(stream, [=] { std::memcpy(pointer(to), pointer(from), bytes); });
}

/// Pinned memory is read when the stream gets there, and pageable memory at once.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  if (isAllocated(from, bytes) || !isAllocated(pointer(to), bytes))
    return cuMemcpyDtoDAsync(to, reinterpret_cast<CUdeviceptr>(from), bytes, stream);
  return enqueue(stream, [to, staged = std::string(static_cast<const char *>(from), bytes)] {
    std::memcpy(pointer(to), staged.data(), staged.size());
  });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  if (!isAllocated(pointer(from), bytes))
    return CUDA_ERROR_INVALID_VALUE;
  const CUresult status = enqueue(stream, [=] { std::memcpy(to, pointer(from), bytes); });
  return status || isAllocated(to, bytes) ? status : cuStreamSynchronize(stream);
}
