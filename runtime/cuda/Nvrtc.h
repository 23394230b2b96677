// Compiles CUDA source. It needs no GPU, and several threads may compile at once.
#pragma once

#include <span>
#include <string>

namespace mlxcel {

struct CudaSource {
  std::string name; // For a header, as it is included: "kernels/cuda/Warp.h".
  std::string text;
};

struct CudaBinary {
  std::string cubin;
  std::string ptx; // Empty from the emulator.
  std::string log; // With ptxas's figures for each function, except from the emulator.
};

/// `arch` is "sm_NN". It and `--ptxas-options=-v` are added to `options`. The `Error` of a failed
/// compile holds the log.
CudaBinary compileCuda(const CudaSource &source, std::span<const CudaSource> headers,
                       std::span<const std::string> options, const std::string &arch);

/// For cache keys: differs between releases of NVRTC, and between builds of a library that stands
/// in for it. An `Error` says why there is no NVRTC.
std::string nvrtcIdentity();

} // namespace mlxcel
