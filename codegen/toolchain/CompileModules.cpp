#include "codegen/toolchain/CompileModules.h"

#include "codegen/toolchain/Toolchain.h"
#include "runtime/bundle/Binaries.h"
#include "runtime/bundle/CompileCache.h"
#include "runtime/support/Digest.h"
#include "runtime/support/DumpFile.h"
#include "runtime/support/Error.h"
#include "runtime/support/Parallel.h"

#include <mutex>

namespace mlxcel {
namespace {

/// Only the headers that it includes, so that an edit to one skeleton spares the others' users.
std::string moduleKey(const Module &module, const Toolchain &toolchain) {
  std::string key = digest({toolchain.identity(), module.source});
  for (const EmbeddedHeader &header : includedHeaders(module.source))
    key = digest({key, header.name, header.text});
  return key;
}

Path spillFolder(const ToolchainOptions &options) {
  if (!options.spillFolder.empty())
    return options.spillFolder;
  static const TemporaryFolder folder;
  return folder.path();
}

void dumpHeaders(const Plan &plan, const Path &folder) {
  std::string sources;
  for (const Module &module : plan.modules)
    sources += module.source;
  for (const EmbeddedHeader &header : includedHeaders(sources))
    publishDump(folder / DumpedHeadersFolder / header.name, header.text);
}

/// The command comes last, so that lines have the numbers that the binary gives them.
std::string sourceToDump(const Module &module, const Toolchain &toolchain) {
  const std::string file = fileStem(module) + toolchain.extensions().source;
  return fmt::format("{}\n// In its folder, this file compiles with:\n//   {}", module.source,
                     toolchain.commandFor(file));
}

CompiledModule compileModule(const Module &module, const Toolchain &toolchain,
                             const ToolchainOptions &options) {
  const std::string key = moduleKey(module, toolchain);
  const Toolchain::Extensions extensions = toolchain.extensions();
  const bool dumps = !options.dumpFolder.empty();
  const std::string dumpStem = options.dumpFolder / fileStem(module);
  if (dumps)
    publishDump(dumpStem + extensions.source, sourceToDump(module, toolchain));
  else if (std::optional<CompiledModule> cached = findCachedModule(key))
    return *cached;

  const Compiled compiled = toolchain.compile(module, dumps);
  if (dumps && !compiled.listing.empty())
    publishDump(dumpStem + extensions.listing, compiled.listing);
  if (auto cached = cacheModule(key, compiled.binary, extensions.binary, compiled.log))
    return *cached;
  return {storeBinary(spillFolder(options), compiled.binary, extensions.binary), compiled.log};
}

} // namespace

void compileModules(Plan &plan, const ToolchainOptions &options) {
  const Target &target = plan.target;
  if (!options.dumpFolder.empty())
    dumpHeaders(plan, options.dumpFolder);
  const auto gpu = target.isCuda() ? makeCudaToolchain(target, options.dumpFolder) : nullptr;
  const auto cpu = makeCpuToolchain(target.isCuda() ? cpuTarget() : target);
  const auto isForGpu = [&](const Module &module) { return gpu && !module.onHost; };

  std::vector<std::string> logs(plan.modules.size());
  std::mutex reporting;
  size_t done = 0;
  parallelFor(plan.modules.size(), [&](size_t index) {
    Module &module = plan.modules[index];
    CompiledModule compiled = compileModule(module, isForGpu(module) ? *gpu : *cpu, options);
    module.binary = std::move(compiled.binary);
    logs[index] = std::move(compiled.log);
    if (const std::scoped_lock turn(reporting); options.onCompiled)
      options.onCompiled(++done, plan.modules.size());
  });

  for (Function &function : plan.functions) {
    if (!isForGpu(plan.modules[function.module]))
      continue;
    readPtxasFigures(logs[function.module], function);
    if (const int shared = function.sharedBytes + function.staticSharedBytes;
        shared > target.sharedBytesPerBlock)
      fail("{} needs {} bytes of shared memory, and a block on {} may have {}", function.name,
           shared, target.name, target.sharedBytesPerBlock);
  }
}

} // namespace mlxcel
