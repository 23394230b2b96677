#include "runtime/cuda/KernelTrace.h"

#include "runtime/cuda/Releases.h"
#include "runtime/support/Error.h"

#include <cupti_activity.h>
#include <cupti_version.h>

#include <algorithm>
#include <mutex>

namespace mlxcel::cuda {

template <>
[[noreturn]] void failCall(const char *function, CUptiResult status);

namespace {

struct Cupti {
  Library library{toolkitLibrary("libcupti", "profiling a GPU needs CUPTI")};

  MLXCEL_SYMBOL(cuptiGetVersion);
  MLXCEL_SYMBOL(cuptiGetResultString);
  MLXCEL_SYMBOL(cuptiActivityRegisterCallbacks);
  MLXCEL_SYMBOL(cuptiActivityEnable);
  MLXCEL_SYMBOL(cuptiActivityDisable);
  MLXCEL_SYMBOL(cuptiActivityFlushAll);
  MLXCEL_SYMBOL(cuptiActivityGetNextRecord);
};

const Cupti &cupti() {
  static const Cupti loaded;
  return loaded;
}

// CUPTI's callbacks carry no pointer of ours, and come on a thread of its own.
std::mutex runsLock;
std::vector<KernelRun> runs;

void CUPTIAPI lendBuffer(uint8_t **buffer, size_t *bytes, size_t *maxRecords) {
  *bytes = 4 << 20;
  *buffer = new uint8_t[*bytes]();
  *maxRecords = 0;
}

void CUPTIAPI takeBuffer(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t validBytes) {
  const std::lock_guard lock(runsLock);
  CUpti_Activity *record = nullptr;
  while (cupti().cuptiActivityGetNextRecord.unchecked(buffer, validBytes, &record) ==
         CUPTI_SUCCESS) {
    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
      continue;
    // Later versions of the record only add fields.
    const auto &kernel = *reinterpret_cast<const CUpti_ActivityKernel9 *>(record);
    runs.push_back({kernel.name ? kernel.name : "", kernel.start, kernel.end});
  }
  delete[] buffer;
}

std::vector<KernelRun> stopTracing() {
  cupti().cuptiActivityFlushAll.unchecked(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  cupti().cuptiActivityDisable.unchecked(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  const std::lock_guard lock(runsLock);
  return std::exchange(runs, {});
}

} // namespace

std::vector<KernelRun> traceKernels(const std::function<void()> &work) {
  cupti().cuptiActivityRegisterCallbacks(lendBuffer, takeBuffer);
  cupti().cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  try {
    work();
  } catch (...) {
    stopTracing();
    throw;
  }
  std::vector<KernelRun> traced = stopTracing();
  std::ranges::sort(traced, {}, &KernelRun::start);
  return traced;
}

template <>
void failCall(const char *function, CUptiResult status) {
  const char *text = nullptr;
  cupti().cuptiGetResultString.unchecked(status, &text);
  fail("cannot profile the GPU: {} failed: {}", function, text ? text : "unknown error");
}

std::string describeCupti() {
  uint32_t version = 0;
  cupti().cuptiGetVersion(&version);
  return fmt::format("API {} ({})", version, cupti().library.path().string());
}

} // namespace mlxcel::cuda
