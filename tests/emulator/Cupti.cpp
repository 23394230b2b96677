// CUPTI's records of when kernels ran.
#include "tests/emulator/Emulator.h"
#include "tests/emulator/twins/Thread.h"

#include <cupti_activity.h>
#include <cupti_version.h>

#include <cstring>
#include <mutex>
#include <set>
#include <vector>

namespace {

using Record = CUpti_ActivityKernel9;

std::mutex tracing;
bool enabled = false;
std::set<std::string> names;
std::vector<Record> records;
CUpti_BuffersCallbackRequestFunc requestBuffer;
CUpti_BuffersCallbackCompleteFunc completeBuffer;

CUptiResult setEnabled(bool value) {
  const std::lock_guard lock(tracing);
  enabled = value;
  return CUPTI_SUCCESS;
}

} // namespace

void mlxcel::emulator::traced(const std::string &name, const std::function<void()> &work) {
  Record record{};
  record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  record.start = nanoseconds();
  work();
  record.end = nanoseconds();
  const std::lock_guard lock(tracing);
  if (enabled) {
    record.name = names.insert(name).first->c_str();
    records.push_back(record);
  }
}

CUptiResult cuptiGetVersion(uint32_t *version) {
  *version = CUPTI_API_VERSION;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult, const char **text) {
  *text = "the emulator refused the call";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind) { return setEnabled(true); }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind) { return setEnabled(false); }

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  requestBuffer = request;
  completeBuffer = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t) {
  const std::lock_guard lock(tracing);
  for (size_t done = 0; done < records.size();) {
    uint8_t *buffer = nullptr;
    size_t bytes = 0, limit = 0;
    requestBuffer(&buffer, &bytes, &limit);
    const size_t count = std::min(bytes / sizeof(Record), records.size() - done);
    std::memcpy(buffer, &records[done], count * sizeof(Record));
    completeBuffer(nullptr, 0, buffer, bytes, count * sizeof(Record));
    done += count;
  }
  records.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t bytes, CUpti_Activity **record) {
  uint8_t *next = *record ? reinterpret_cast<uint8_t *>(*record) + sizeof(Record) : buffer;
  *record = reinterpret_cast<CUpti_Activity *>(next);
  return next < buffer + bytes ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
