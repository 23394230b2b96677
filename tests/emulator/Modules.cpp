// Loads what Nvrtc.cpp compiled, and launches it within a real GPU's limits.
#include "runtime/support/File.h"
#include "tests/emulator/Emulator.h"
#include "tests/emulator/Grid.h"

#include <dlfcn.h>

#include <cstring>
#include <list>

using namespace mlxcel::emulator;

struct CUfunc_st {
  std::string name;
  void (*kernel)(const void *);
  size_t argumentBytes;
  std::span<std::byte> staticShared;
  int maxDynamicSharedBytes = 48 << 10;
};

struct CUmod_st {
  void *library;
  std::list<CUfunc_st> functions;
};

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  if (const CUresult status = blockingCallStatus())
    return status;
  ImageHeader header;
  if (std::memcmp(image, header.magic, sizeof header.magic) != 0)
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  std::memcpy(&header, image, sizeof header);
  const mlxcel::TemporaryFolder folder;
  const mlxcel::Path file = folder.path() / "module.so";
  mlxcel::publishFile(file, {static_cast<const char *>(image) + sizeof header, header.bytes});
  void *library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    raiseFault(CUDA_ERROR_LAUNCH_FAILED, dlerror());
    return CUDA_ERROR_LAUNCH_FAILED;
  }
  *module = new CUmod_st{library};
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  dlclose(module->library);
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  const auto find = [&](const std::string &symbol) {
    return dlsym(module->library, symbol.c_str());
  };
  const auto *argumentBytes = static_cast<size_t *>(find(name + std::string("_argument_bytes")));
  if (!argumentBytes)
    return CUDA_ERROR_NOT_FOUND;
  auto *const *bounds = static_cast<std::byte *const *>(find("static_shared_bounds"));
  *function = &module->functions.emplace_back(
      CUfunc_st{name, reinterpret_cast<void (*)(const void *)>(find(name)), *argumentBytes,
                std::span(bounds[0], bounds[1])});
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    if (value > presentedGpu()->sharedBytesPerBlock())
      return CUDA_ERROR_INVALID_VALUE;
    function->maxDynamicSharedBytes = value;
  }
  return contextStatus();
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **) {
  const Index3 grid{config->gridDimX, config->gridDimY, config->gridDimZ},
      block{config->blockDimX, config->blockDimY, config->blockDimZ};
  const auto within = [](uint64_t value, uint64_t limit) { return value && value <= limit; };
  if (!within(grid.x, 0x7FFFFFFF) || !within(grid.y, 65535) || !within(grid.z, 65535) ||
      !within(uint64_t(block.x) * block.y * block.z, 1024) ||
      config->sharedMemBytes > unsigned(function->maxDynamicSharedBytes))
    return CUDA_ERROR_INVALID_VALUE;
  const bool dependent = config->numAttrs &&
                         config->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  if (dependent && presentedGpu()->architecture < 90)
    return CUDA_ERROR_NOT_SUPPORTED;

  const auto *argument = static_cast<const std::byte *>(parameters[0]);
  const GridLaunch launch{function->kernel,
                          {argument, argument + function->argumentBytes},
                          grid,
                          block,
                          config->sharedMemBytes,
                          function->staticShared,
                          dependent};
  return enqueue(config->hStream, [launch, name = function->name] {
    traced(name, [&] {
      if (const std::string reason = runGrid(launch); !reason.empty())
        raiseFault(CUDA_ERROR_LAUNCH_FAILED, name + " failed: " + reason);
    });
  });
}
