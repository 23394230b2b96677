#include "codegen/cpu/Flags.h"

namespace mlxcel {

std::vector<std::string> cpuCompilerFlags(const Target &target) {
  std::vector<std::string> flags = {
      "-DMLXCEL_CPU", "-std=c++20", "-O2", "-shared", "-fPIC", "-pipe", "-fno-exceptions",
      "-fno-rtti", "-fno-semantic-interposition", "-fvisibility-inlines-hidden",
      // A fused multiply-add is written out, so a value has the same bits in every lane and loop.
      "-ffp-contract=off",
      // These let loops over hooks vectorise, and change no result.
      "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math",
      // Kernels call nothing but `memcpy` and the like, which the runtime has loaded.
      "-nodefaultlibs", "-nostartfiles"};
  const auto add = [&](std::initializer_list<std::string> more) {
    flags.insert(flags.end(), more);
  };
  if (target.isa == "avx512bf16")
    add({"-DMLXCEL_BF16", "-mavx512bf16"});
  if (target.isa.starts_with("avx512"))
    add({"-DMLXCEL_AVX512", "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vnni",
         "-mfma", "-mf16c", "-mprefer-vector-width=512"});
  else if (target.isa == "avx2")
    add({"-DMLXCEL_AVX2", "-mavx2", "-mfma", "-mf16c"});
  else if (target.isa == "neon")
    add({"-DMLXCEL_NEON", "-march=armv8.2-a+dotprod"});
  return flags;
}

} // namespace mlxcel
