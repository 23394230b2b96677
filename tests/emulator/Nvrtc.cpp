// Compiles kernel source with the host's compiler, behind the twins.
#include "runtime/support/Process.h"
#include "tests/emulator/Emulator.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <span>

using namespace mlxcel;

struct _nvrtcProgram { // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
  std::string name;
  std::map<std::string, std::string> files;
  std::string log, image;
};

namespace {

constexpr std::string_view Twins =
#include "Twins.inc"
    ;

/// `__shared__` variables are the module's only zero-filled data.
constexpr std::string_view SharedBounds = R"(
extern "C" {
__attribute__((visibility("hidden"))) extern char __bss_start[], _end[];
__global__ char keeps_the_section;
__global__ char *static_shared_bounds[] = {__bss_start, _end};
}
)";

/// Makes `extern "C" ... NAME(const __grid_constant__ T args)` take a reference, so that one
/// signature calls every kernel, and exports the size of T as `NAME_argument_bytes`.
std::string withReferenceArguments(std::string source) {
  constexpr std::string_view Marker = "__grid_constant__";
  for (size_t at; (at = source.find(Marker)) != std::string::npos;) {
    const size_t open = source.rfind('(', at), name = source.find_last_of(" \n", open) + 1;
    const size_t type = at + Marker.size(), parameter = source.rfind(' ', source.find(')', at));
    const std::string size = "extern \"C\" __global__ const unsigned long " +
                             source.substr(name, open - name) + "_argument_bytes = sizeof(" +
                             source.substr(type, parameter - type) + "); ";
    source.insert(parameter, " &").erase(at, Marker.size());
    source.insert(source.rfind("extern \"C\"", open), size);
  }
  return source;
}

/// Unrolling only slows the compile.
std::string withoutUnrolling(std::string text) {
  for (size_t at = 0; (at = text.find("#pragma unroll", at)) != std::string::npos;)
    text.replace(at, 2, "//");
  return text;
}

std::string ownPath() {
  Dl_info self{};
  dladdr(reinterpret_cast<void *>(&ownPath), &self);
  return self.dli_fname;
}

bool compile(_nvrtcProgram &program, std::span<const char *const> options) {
  const TemporaryFolder folder;
  for (const auto &[name, text] : program.files)
    publishFile(folder.path() / name, withoutUnrolling(text));
  const Path twins = folder.path() / "twins.h", output = folder.path() / "module.so";
  publishFile(twins, std::string(Twins).append(SharedBounds));

  std::vector<std::string> command = {
      MLXCEL_HOST_COMPILER, "-std=c++20", "-O1", "-w", "-ffp-contract=off", "-fno-math-errno",
      "-fno-strict-aliasing", "-fno-exceptions", "-fno-threadsafe-statics", "-fno-stack-protector",
      "-fvisibility=hidden", "-fPIC", "-shared", "-nostdlib",
      std::string("-fuse-ld=") + MLXCEL_HOST_LINKER,
      // A GPU faults on a misaligned access, which the host would forgive.
      "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"};
#ifdef __x86_64__
  // No more than this, as a cache of kernels may pass from an AVX-512 host to an AVX2 one.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    command.insert(command.end(), {"-mavx2", "-mfma", "-mf16c"});
#endif
  for (const std::string_view option : options)
    if (option.starts_with("-D"))
      command.emplace_back(option);
  command.insert(command.end(), {"-I", folder.path(), "-include", twins, "-o", output, ownPath(),
                                 "-x", "c++", folder.path() / program.name});
  const ProcessResult result = runProcess(command);
  program.log = result.output;
  if (result.status)
    return false;

  const std::string library = readFile(output);
  const emulator::ImageHeader header{.bytes = library.size()};
  program.image = std::string(reinterpret_cast<const char *>(&header), sizeof header) + library;
  return true;
}

nvrtcResult give(size_t *result, size_t size) {
  *result = size;
  return NVRTC_SUCCESS;
}

nvrtcResult give(char *result, const std::string &bytes, size_t terminator) {
  std::copy_n(bytes.c_str(), bytes.size() + terminator, result);
  return NVRTC_SUCCESS;
}

} // namespace

nvrtcResult nvrtcVersion(int *major, int *minor) {
  *major = *minor = 0;
  return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult) { return "the emulator's host compiler failed"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name,
                               int headerCount, const char *const *headers,
                               const char *const *headerNames) {
  *program = new _nvrtcProgram{name, {{name, withReferenceArguments(source)}}};
  for (int index = 0; index < headerCount; ++index)
    (*program)->files[headerNames[index]] = headers[index];
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
  return compile(*program, {options, size_t(count)}) ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) {
  return give(size, program->log.size() + 1);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
  return give(log, program->log, 1);
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) {
  return give(size, program->image.size());
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *image) {
  return give(image, program->image, 0);
}
nvrtcResult nvrtcGetPTXSize(nvrtcProgram, size_t *size) { return give(size, 1); }
nvrtcResult nvrtcGetPTX(nvrtcProgram, char *ptx) { return give(ptx, "", 1); }
