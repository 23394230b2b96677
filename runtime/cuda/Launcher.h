#pragma once

#include "runtime/cuda/Blas.h"
#include "runtime/cuda/DeviceBuffers.h"
#include "runtime/cuda/SampledTokens.h"

namespace mlxcel::cuda {

/// Turns a program into launches on a stream, be it capturing or not.
class Launcher {
public:
  /// Loads the plan's modules.
  Launcher(const Plan &plan, Capacity capacity, const DeviceBuffers &buffers,
           const SampledTokens &sampled);

  /// `blas` is for a program with `Gemm` phases.
  void enqueue(const Program &program, int rowCount, CUstream stream, Blas *blas) const;
  /// Each of the plan's products, at its program's full rows.
  std::vector<GemmCall> gemmCalls() const;

private:
  kernels::Arguments arguments(const Launch &launch, int rowCount) const;
  GemmCall gemmCall(const Gemm &gemm, const kernels::Arguments &args) const;

  const Plan &plan;
  const DeviceBuffers &buffers;
  kernels::Arguments common;
  std::vector<Owned<CUmodule>> modules;
  std::vector<CUfunction> functions;
};

} // namespace mlxcel::cuda
