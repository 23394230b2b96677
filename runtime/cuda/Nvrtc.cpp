#include "runtime/cuda/Nvrtc.h"

#include "runtime/cuda/Releases.h"
#include "runtime/support/Digest.h"
#include "runtime/support/Error.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <memory>
#include <vector>

namespace mlxcel {
namespace cuda {

template <>
[[noreturn]] void failCall(const char *function, nvrtcResult status);

namespace {

struct Nvrtc {
  Library library{toolkitCompiler("libnvrtc", "compiling for a GPU needs NVRTC")};

  MLXCEL_SYMBOL(nvrtcVersion);
  MLXCEL_SYMBOL(nvrtcGetErrorString);
  MLXCEL_SYMBOL(nvrtcCreateProgram);
  MLXCEL_SYMBOL(nvrtcDestroyProgram);
  MLXCEL_SYMBOL(nvrtcCompileProgram);
  MLXCEL_SYMBOL(nvrtcGetProgramLogSize);
  MLXCEL_SYMBOL(nvrtcGetProgramLog);
  MLXCEL_SYMBOL(nvrtcGetCUBINSize);
  MLXCEL_SYMBOL(nvrtcGetCUBIN);
  MLXCEL_SYMBOL(nvrtcGetPTXSize);
  MLXCEL_SYMBOL(nvrtcGetPTX);

  int major = 0, minor = 0;
  std::string version;

  Nvrtc() {
    nvrtcVersion.unchecked(&major, &minor);
    version = fmt::format("{}.{}", major, minor);
    // NVRTC opens this by name, which fails when its folder is not on the loader's path.
    dlopen((library.path().parent_path() / ("libnvrtc-builtins.so." + version)).c_str(), RTLD_LAZY);
  }
};

const Nvrtc &nvrtc() {
  static const Nvrtc loaded;
  return loaded;
}

std::string output(nvrtcProgram program, const auto &getSize, const auto &getBytes) {
  size_t size = 0;
  getSize(program, &size);
  std::string bytes(size, '\0');
  if (size)
    getBytes(program, bytes.data());
  return bytes;
}

std::string withoutTerminator(std::string text) {
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

} // namespace

template <>
void failCall(const char *function, nvrtcResult status) {
  fail("{} failed: {}", function, nvrtc().nvrtcGetErrorString.unchecked(status));
}

std::string describeNvrtc() {
  return fmt::format("{} ({})", nvrtc().version, nvrtc().library.path().string());
}

} // namespace cuda

CudaBinary compileCuda(const CudaSource &source, std::span<const CudaSource> headers,
                       std::span<const std::string> options, const std::string &arch) {
  const auto &api = cuda::nvrtc();
  std::vector<const char *> names, texts;
  for (const CudaSource &header : headers) {
    names.push_back(header.name.c_str());
    texts.push_back(header.text.c_str());
  }
  nvrtcProgram program = nullptr;
  api.nvrtcCreateProgram(&program, source.text.c_str(), source.name.c_str(), int(headers.size()),
                         texts.data(), names.data());
  const auto destroy = [&](nvrtcProgram *made) { api.nvrtcDestroyProgram.unchecked(made); };
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program, destroy);

  const std::string archOption = "--gpu-architecture=" + arch;
  std::vector<const char *> flags{archOption.c_str(), "--ptxas-options=-v"};
  if (std::pair(api.major, api.minor) >= std::pair(12, 9))
    flags.push_back("--no-cache"); // An answer from NVRTC's own cache has no figures.
  for (const std::string &option : options)
    flags.push_back(option.c_str());
  const nvrtcResult status =
      api.nvrtcCompileProgram.unchecked(program, int(flags.size()), flags.data());

  using cuda::output, cuda::withoutTerminator;
  const std::string log =
      withoutTerminator(output(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog));
  if (status != NVRTC_SUCCESS)
    fail("NVRTC {} cannot compile {} for {} ({}):\n{}", api.version, source.name, arch,
         api.nvrtcGetErrorString.unchecked(status), log);
  return {output(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN),
          withoutTerminator(output(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX)), log};
}

std::string nvrtcIdentity() {
  static const std::string identity = [] {
    const auto &api = cuda::nvrtc();
    const Path &path = api.library.path();
    if (api.library.isSubstitute())
      return "substitute " + digest({readFile(path)});
    // Updates of a release have its version, and the file is too large to digest at each start.
    return fmt::format("NVRTC {} {}", api.version, std::filesystem::file_size(path));
  }();
  return identity;
}

} // namespace mlxcel
