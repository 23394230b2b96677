#include "tests/cuda/HandPlan.h"

#include "kernels/Embedded.h"
#include "runtime/cuda/Nvrtc.h"

namespace mlxcel {

constexpr const char *Preamble = R"(
#include "kernels/common/Arguments.h"
#include "kernels/cuda/Primitives.h"
using namespace mlxcel::kernels;
)";

void HandPlan::SetUp() {
  if (const CudaDevices devices = listCudaDevices(); devices.found.empty() && !isEmulated())
    GTEST_SKIP() << devices.whyNone;
  device = openCudaDevice();
  plan.target = device->target();
}

bool HandPlan::isEmulated() { return std::getenv("MLXCEL_CUDA_LIBRARY"); }

void HandPlan::compile(const std::string &source) {
  std::string text = Preamble + source;
  for (size_t at; (at = text.find("KERNEL(")) != std::string::npos;)
    text.replace(text.find(')', at), 1, "(const __grid_constant__ Arguments args)")
        .replace(at, 7, "extern \"C\" __global__ void ");

  static std::map<std::string, std::string> binaries;
  if (!binaries.contains(text)) {
    std::vector<CudaSource> headers;
    for (const auto &[name, contents] : embeddedHeaders())
      headers.push_back({std::string(name), std::string(contents)});
    const std::string options[] = {
        "-std=c++20", "-default-device",
        fmt::format("-DMLXCEL_DEPENDENT_LAUNCH={}", int(plan.target.dependentLaunch))};
    binaries[text] = compileCuda({"test.cu", text}, headers, options, plan.target.isa).cubin;
  }
  const Path binary = folder.path() / "test.cubin";
  publishFile(binary, binaries[text]);
  plan.modules = {{.name = "test", .binary = binary}};
}

int HandPlan::addBuffer(Buffer::Kind kind, uint64_t bytes) {
  plan.buffers.push_back(
      {.kind = kind, .name = "buffer", .bytes = bytes, .state = {.bytes = bytes}});
  return int(plan.buffers.size()) - 1;
}

Launch HandPlan::launch(const std::string &function, std::vector<Operand> operands, int threads,
                        Extent blocks, int sharedBytes) {
  plan.kernels.push_back({.name = function, .phases = {{.function = int(plan.functions.size())}}});
  plan.functions.push_back(
      {.name = function, .grid = {blocks}, .threads = threads, .sharedBytes = sharedBytes});
  return {int(plan.kernels.size()) - 1, std::move(operands)};
}

Launch HandPlan::launch(const Gemm &gemm, std::vector<Operand> operands) {
  plan.kernels.push_back({.name = "gemm", .phases = {{.gemm = gemm}}});
  return {int(plan.kernels.size()) - 1, std::move(operands)};
}

void HandPlan::load(std::span<const Checkpoint *const> checkpoints) {
  executor = device->load(plan, checkpoints, {.context = 64, .slots = 1});
}

} // namespace mlxcel
