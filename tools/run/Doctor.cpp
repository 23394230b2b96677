#include "runtime/bundle/CompileJob.h"
#include "runtime/bundle/HostCompiler.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/engine/DeviceChoice.h"
#include "runtime/measure/DoctorKernels.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Log.h"
#include "runtime/support/Process.h"
#include "runtime/support/Text.h"
#include "tools/cli/Output.h"
#include "tools/cli/Table.h"
#include "tools/run/Command.h"
#include "tools/run/ModelFlags.h"

#include <nlohmann/json.hpp>

namespace mlxcel {
namespace {

struct Finding {
  std::string name;
  bool found = false;
  std::string detail;
};

std::vector<Finding> findDevices(int threads) {
  std::vector<Finding> devices = {{"cpu", true, openDevice("cpu", threads)->description()}};
  const CudaDevices gpus = listCudaDevices();
  for (const CudaDeviceInfo &gpu : gpus.found)
    devices.push_back({fmt::format("cuda:{}", gpu.ordinal), true,
                       fmt::format("{} ({}), {} SMs, {}", gpu.name, gpu.target.isa,
                                   gpu.target.multiprocessors, humanBytes(gpu.totalBytes))});
  if (gpus.found.empty())
    devices.push_back({"cuda", false, gpus.whyNone});
  return devices;
}

std::vector<Finding> findLibraries() {
  const std::optional<Path> compiler = findCompiler();
  const std::vector<std::string> words = hostCompiler();
  const std::optional<Path> host = words.empty() ? std::nullopt : findProgram(words.front());
  std::vector<Finding> libraries = {
      {"mlxcel-compile", bool(compiler), compiler.value_or("only bundles can run without it")},
      {"C++ compiler", bool(host), host.value_or("install g++ or clang, or set CXX")}};
  for (const CudaLibrary &library : cudaLibraries())
    libraries.push_back({library.name, library.found, library.detail});
  return libraries;
}

/// Empty when the device is the CPU itself.
std::vector<KernelCheck> checkModel(Settings &settings) {
  const LocatedModel located = locateModel(settings);
  const LoadOptions options = loadOptions(settings);
  const Checkpoint checkpoint(located.checkpoint);
  const std::array checkpoints{&checkpoint};
  const auto gpu = openDevice(options.device, options.threads, options.gpuMemory);
  if (!gpu->target().isCuda())
    return {};

  const CompileOptions forGpu{
      .target = targetFor(*gpu, options), .fuse = options.fuse, .decodeRows = 1};
  Plan gpuPlan = obtainPlan(checkpoints, forGpu, located.bundle);
  const auto cpu = openDevice("cpu", options.threads);
  CompileOptions forCpu = forGpu;
  forCpu.target = cpu->target();
  forCpu.target.fuseRouting = gpuPlan.target.fuseRouting;
  Plan cpuPlan = obtainPlan(checkpoints, forCpu, located.bundle);
  return checkKernels({*gpu, std::move(gpuPlan)}, {*cpu, std::move(cpuPlan)}, checkpoints);
}

void doctor(Settings &settings) {
  const bool printsJson = settings.isOn("json");
  Json json = {{"cache", cacheFolder().string()}};
  Table findings({"part", "found", "detail"}, 3);
  const auto record = [&](const char *group, const std::vector<Finding> &all) {
    for (const auto &[name, found, detail] : all) {
      json[group].push_back({{"name", name}, {"found", found}, {"detail", detail}});
      findings.add({name, found ? "yes" : "no", detail});
    }
  };
  record("devices", findDevices(int(settings.integer("threads").value_or(0))));
  record("libraries", findLibraries());
  if (!printsJson)
    printText(fmt::format("{}the cache is {}\n\n", findings.text(), cacheFolder().string()));

  const auto checks = settings.has("model") ? checkModel(settings) : std::vector<KernelCheck>();
  Table kernels({"kernel", "result", "error"}, 2);
  std::vector<std::string> failed;
  json["kernels"] = Json::array();
  for (const KernelCheck &check : checks) {
    json["kernels"].push_back(
        {{"name", check.name}, {"ok", check.passes()}, {"error", check.error}});
    kernels.add(
        {check.name, check.passes() ? "ok" : "DIFFERS", fmt::format("{:.1e}", check.error)});
    if (!check.passes())
      failed.push_back(check.name);
  }
  if (printsJson)
    printJson(json);
  else
    printText(checks.empty() ? "no kernel was checked: that takes a GPU and -m MODEL\n"
                             : kernels.text());
  if (!failed.empty())
    fail("the GPU and the CPU disagree in {}", join(failed, ", "));
}

} // namespace

Command doctorCommand() {
  return {"doctor",
          "List the devices and libraries, and check a model's GPU kernels against the CPU's",
          {"mlxcel-run doctor", "mlxcel-run doctor -m model.gguf"},
          optionsOf(OptionGroup::Model),
          doctor};
}

} // namespace mlxcel
