#include "runtime/cuda/GrowingMemory.h"

namespace mlxcel::cuda {
namespace {

/// That of every GPU so far. Planning needs it before there is a context to ask.
constexpr uint64_t UsualGranule = 2 << 20;

uint64_t roundUp(uint64_t bytes, uint64_t granule) {
  return (bytes + granule - 1) / granule * granule;
}

} // namespace

uint64_t GrowingMemory::takenBy(uint64_t bytes) { return roundUp(bytes, UsualGranule); }

GrowingMemory::GrowingMemory(uint64_t mostBytes) {
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  driver().cuCtxGetDevice(&properties.location.id);
  driver().cuMemGetAllocationGranularity(&granule, &properties,
                                         CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
  reserved = roundUp(mostBytes, granule);
  if (reserved)
    driver().cuMemAddressReserve(&start, reserved, 0, 0, 0);
}

GrowingMemory::~GrowingMemory() {
  for (uint64_t begin = 0; const uint64_t end : ends) {
    driver().cuMemUnmap.unchecked(start + begin, end - begin);
    begin = end;
  }
  if (start)
    driver().cuMemAddressFree.unchecked(start, reserved);
}

bool GrowingMemory::commit(uint64_t bytes) {
  const uint64_t begin = committed(), end = roundUp(bytes, granule);
  if (end <= begin)
    return true;
  CUmemGenericAllocationHandle memory = 0;
  CUresult status = driver().cuMemCreate.unchecked(&memory, end - begin, &properties, 0);
  if (status == CUDA_SUCCESS) {
    status = driver().cuMemMap.unchecked(start + begin, end - begin, 0, memory, 0);
    driver().cuMemRelease(memory); // A mapping keeps it.
  }
  if (status == CUDA_SUCCESS) {
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    status = driver().cuMemSetAccess.unchecked(start + begin, end - begin, &access, 1);
    if (status == CUDA_SUCCESS)
      ends.push_back(end);
    else
      driver().cuMemUnmap(start + begin, end - begin);
  }
  if (status != CUDA_SUCCESS && status != CUDA_ERROR_OUT_OF_MEMORY)
    failCall("mapping more memory", status);
  return status == CUDA_SUCCESS;
}

} // namespace mlxcel::cuda
