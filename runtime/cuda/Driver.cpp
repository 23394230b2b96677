#include "runtime/cuda/Driver.h"

#include "runtime/support/Error.h"

namespace mlxcel::cuda {

const Driver &driver() {
  static const Driver loaded;
  return loaded;
}

template <>
void failCall(const char *function, CUresult status) {
  const char *name = nullptr, *text = nullptr;
  driver().cuGetErrorName.unchecked(status, &name);
  driver().cuGetErrorString.unchecked(status, &text);
  fail("CUDA error in {}: {} ({})", function, text ? text : "unknown error",
       name ? name : std::to_string(status));
}

std::map<std::string, uint64_t> Driver::callCounts() const {
  return {
      {"graph_launches", cuGraphLaunch.calls()},
      {"launches_ahead", launchesAhead},
      {"graph_instantiations", cuGraphInstantiate.calls()},
      {"graph_updates", 0}, // No function that updates a graph is loaded.
      {"kernel_launches", cuLaunchKernelEx.calls() - capturedKernels},
      {"host_syncs", cuStreamSynchronize.calls() + cuEventSynchronize.calls() + polledWaits},
      {"allocations", cuMemAlloc.calls() + cuMemCreate.calls() + cuMemHostAlloc.calls()},
  };
}

std::string describeDriver() {
  int version = 0;
  driver().cuDriverGetVersion(&version);
  return fmt::format("{}.{} ({})", version / 1000, version % 1000 / 10,
                     driver().library.path().string());
}

} // namespace mlxcel::cuda
