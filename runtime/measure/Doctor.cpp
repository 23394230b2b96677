#include "runtime/measure/Doctor.h"

#include "runtime/bundle/CompileJob.h"
#include "runtime/bundle/HostCompiler.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/engine/DeviceChoice.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Process.h"

namespace mlxcel {

std::vector<Finding> findDevices(int threads) {
  std::vector<Finding> devices = {{"cpu", true, engine::openDevice("cpu", threads)->description()}};
  const CudaDevices gpus = listCudaDevices();
  for (const CudaDeviceInfo &gpu : gpus.found)
    devices.push_back({fmt::format("cuda:{}", gpu.ordinal), true,
                       fmt::format("{} ({}), {} SMs, {}", gpu.name, gpu.target.isa,
                                   gpu.target.multiprocessors, humanBytes(gpu.totalBytes))});
  if (gpus.found.empty())
    devices.push_back({"cuda", false, gpus.whyNone});
  return devices;
}

static Finding findHostCompiler() try {
  return {"C++ compiler", true, findProgram(hostCompiler().front()).value_or("")};
} catch (const Error &error) {
  return {"C++ compiler", false, error.what()};
}

std::vector<Finding> findLibraries() {
  const std::optional<Path> compiler = findCompiler();
  std::vector<Finding> libraries = {
      {"mlxcel-compile", bool(compiler), compiler.value_or("only bundles can run without it")},
      findHostCompiler()};
  for (const CudaLibrary &library : cudaLibraries())
    libraries.push_back({library.name, library.found, library.detail});
  return libraries;
}

std::vector<KernelCheck> checkModel(const LocatedModel &located,
                                    const engine::LoadOptions &options) {
  const Checkpoint checkpoint(located.checkpoint);
  const std::array checkpoints{&checkpoint};
  const auto gpu = engine::openDevice(options.device, options.threads, options.gpuMemory);
  if (!gpu->target().isCuda())
    return {};

  const CompileOptions forGpu{.target = engine::targetFor(*gpu, options),
                              .fuse = options.fuse,
                              .decodeRows = 1,
                              .kvCache = options.kvCache};
  Plan gpuPlan = obtainPlan(checkpoints, forGpu, located.bundle).plan;
  const auto cpu = engine::openDevice("cpu", options.threads);
  CompileOptions forCpu = forGpu;
  forCpu.target = cpu->target();
  forCpu.target.fuseRouting = gpuPlan.target.fuseRouting;
  Plan cpuPlan = obtainPlan(checkpoints, forCpu, located.bundle).plan;
  return checkKernels({*gpu, std::move(gpuPlan)}, {*cpu, std::move(cpuPlan)}, checkpoints);
}

} // namespace mlxcel
