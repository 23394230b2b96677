#include "runtime/cpu/Modules.h"

#include "runtime/support/Error.h"

#include <dlfcn.h>

#include <algorithm>

namespace mlxcel::cpu {

Modules::Modules(const Plan &plan)
    : plan(plan), libraries(plan.modules.size()), functions(plan.functions.size()) {}

void Modules::Close::operator()(void *library) const { dlclose(library); }

kernels::KernelFunction Modules::find(const Function &function) {
  const Module &module = plan.modules[function.module];
  auto &library = libraries[function.module];
  // A bare file name would be searched for along the library path.
  if (!library)
    library.reset(dlopen(std::filesystem::absolute(module.binary).c_str(), RTLD_NOW | RTLD_LOCAL));
  void *address = library ? dlsym(library.get(), function.name.c_str()) : nullptr;
  if (!address)
    fail("cannot load the kernel {}: {}", function.name, dlerror());
  return reinterpret_cast<kernels::KernelFunction>(address);
}

void Modules::appendCalls(const Kernel &kernel, const kernels::Arguments &args,
                          std::vector<Call> &calls, uint64_t &threadBytes) {
  for (const Phase &phase : kernel.phases) {
    const Function &function = plan.functions[phase.function];
    kernels::KernelFunction &address = functions[phase.function];
    if (!address)
      address = find(function);
    calls.push_back({address, &args, function.grid[0].at(args.rowCount)});
    threadBytes = std::max<uint64_t>(threadBytes, function.sharedBytes);
  }
}

} // namespace mlxcel::cpu
