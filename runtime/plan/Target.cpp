#include "runtime/plan/Target.h"

#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

namespace mlxcel {
namespace {

constexpr int KiB = 1024;
constexpr int OldestGpu = 80;
constexpr int FirstWithDependentLaunch = 90;

struct GpuFigures {
  int architecture;
  int multiprocessors;
  int threadsPerMultiprocessor;
  int sharedKiBPerMultiprocessor; // A block may have all but one.
  int l2MiB;
  bool sharesHostMemory;
};

constexpr GpuFigures KnownGpus[] = {
    {89, 60, 1536, 100, 48, false},  // RTX 4070 Ti
    {90, 132, 2048, 228, 50, false}, // H100
    {121, 48, 1536, 100, 24, true},  // GB10
};
/// Limits that every GPU from sm_80 on meets, and the size of a middling one.
constexpr GpuFigures OtherGpu = {0, 48, 1536, 100, 4, false};

} // namespace

std::vector<std::string> cpuInstructionSets() {
  std::vector<std::string> sets;
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("f16c");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vnni");
  // Intel's cores are not known to multiply bfloat16 pairs faster than two floats.
  if (avx512 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd"))
    sets.emplace_back("avx512bf16");
  if (avx512)
    sets.emplace_back("avx512");
  if (avx2)
    sets.emplace_back("avx2");
#elif defined(__aarch64__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
    sets.emplace_back("neon");
#endif
  sets.emplace_back("portable");

  const std::string chosen = environmentText("MLXCEL_CPU_ISA");
  if (chosen.empty())
    return sets;
  const auto first = std::find(sets.begin(), sets.end(), chosen);
  if (first == sets.end())
    fail("MLXCEL_CPU_ISA is '{}', but this CPU runs {}", printable(chosen), join(sets, ", "));
  return {first, sets.end()};
}

Target cpuTarget() { return {.isa = cpuInstructionSets().front()}; }

Target namedTarget(std::string_view name) {
  if (name == "cpu")
    return cpuTarget();
  int architecture = 0;
  if (name.starts_with("sm_"))
    std::from_chars(name.data() + 3, name.data() + name.size(), architecture);
  if (name != fmt::format("sm_{}", architecture))
    fail("unknown target '{}': expected cpu or sm_NN, such as sm_89 or sm_121", printable(name));
  if (architecture < OldestGpu)
    fail("target {} is too old: GPUs from sm_{} on are supported", name, OldestGpu);

  GpuFigures gpu = OtherGpu;
  for (const GpuFigures &known : KnownGpus)
    if (known.architecture == architecture)
      gpu = known;
  return {.name = std::string(name),
          .isa = std::string(name),
          // Running sequences wait for a piece, and longer on a slower GPU.
          .prefillRows = gpu.threadsPerMultiprocessor >= 2048 ? 4096 : 2048,
          .multiprocessors = gpu.multiprocessors,
          .threadsPerMultiprocessor = gpu.threadsPerMultiprocessor,
          .sharedBytesPerBlock = (gpu.sharedKiBPerMultiprocessor - 1) * KiB,
          .sharedBytesPerMultiprocessor = gpu.sharedKiBPerMultiprocessor * KiB,
          .l2Bytes = int64_t(gpu.l2MiB) * KiB * KiB,
          .dependentLaunch = architecture >= FirstWithDependentLaunch,
          .sharesHostMemory = gpu.sharesHostMemory};
}

Target scheduleFor(const Target &schedule, const Target &device) {
  if (schedule.isCuda() != device.isCuda())
    fail("cannot run the schedule of {} on {}: --schedule-for is between GPUs", schedule.name,
         device.name);
  Target target = schedule;
  target.isa = device.isa;
  target.sharedBytesPerBlock = std::min(schedule.sharedBytesPerBlock, device.sharedBytesPerBlock);
  target.dependentLaunch = schedule.dependentLaunch && device.dependentLaunch;
  return target;
}

} // namespace mlxcel
