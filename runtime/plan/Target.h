// What the compiler knows of a device. It is data: no pass asks for a device by name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mlxcel {

struct Target {
  /// Whose tiles and features to use: "cpu" or "sm_NN".
  std::string name = "cpu";
  /// What to compile for: "sm_NN", or one of `cpuInstructionSets`.
  std::string isa;

  /// The most rows that one prefill piece has. A plan has those that it takes memory for at load.
  int prefillRows = 256;
  /// Whether each block of the experts' kernel picks the experts itself, which saves a launch.
  bool fuseRouting = true;

  // GPUs only.
  int multiprocessors = 0;
  int threadsPerMultiprocessor = 0;
  int sharedBytesPerBlock = 0; // With opt-in.
  int sharedBytesPerMultiprocessor = 0;
  int64_t l2Bytes = 0;
  bool dependentLaunch = false;
  bool sharesHostMemory = false;

  bool isCuda() const { return name != "cpu"; }
  /// As the data-centre GPUs have, which are those with 2,048 threads. Arithmetic limits them
  /// sooner.
  bool hasFastMemory() const { return threadsPerMultiprocessor >= 2048; }
  /// Whether what it takes is gone for the rest of the machine.
  bool usesHostMemory() const { return !isCuda() || sharesHostMemory; }
  /// Where it runs: "cpu" or "sm_NN".
  const std::string &deviceName() const { return isCuda() ? isa : name; }
  bool operator==(const Target &) const = default;
};

/// What this machine's CPU runs of "avx512bf16", "avx512", "avx2", "neon" and "portable", best
/// first. `MLXCEL_CPU_ISA` drops those above the one it names.
std::vector<std::string> cpuInstructionSets();

/// This machine's CPU, with the best of those.
Target cpuTarget();

/// "cpu", a built-in GPU, or any other "sm_NN" from sm_80 on with cautious figures.
Target namedTarget(std::string_view name);

/// `schedule`'s tiles and features, as far as `device` has them, compiled for `device`.
Target scheduleFor(const Target &schedule, const Target &device);

} // namespace mlxcel
