#pragma once

#include "runtime/cuda/Blas.h"
#include "runtime/cuda/DeviceBuffers.h"
#include "runtime/cuda/SampledTokens.h"

namespace mlxcel::cuda {

class HostExperts;

/// Turns a program into launches on a stream, be it capturing or not.
class Launcher {
public:
  /// Loads the plan's modules. `host` is for a plan with kernels on the CPU.
  Launcher(const Plan &plan, Capacity capacity, const DeviceBuffers &buffers,
           const SampledTokens &sampled, const PinnedMemory &maskBoard, HostExperts *host);

  /// `blas` is for a program with `Gemm` phases.
  void enqueue(const Program &program, int rowCount, CUstream stream, Blas *blas) const;
  /// Each of the plan's products, at its program's full rows.
  std::vector<GemmCall> gemmCalls() const;

private:
  struct Queue {
    CUstream stream;
    Blas *blas;
    /// Only our own kernels keep the promise in `waitForPredecessor`, so only they are overlapped.
    bool endsInOurKernel = false;
  };

  void enqueueLaunch(const Launch &launch, int rowCount, Queue &queue) const;
  void enqueuePhases(const Kernel &kernel, kernels::Arguments &args, Queue &queue) const;
  kernels::Arguments arguments(const Launch &launch, int rowCount) const;
  GemmCall gemmCall(const Gemm &gemm, const kernels::Arguments &args) const;

  const Plan &plan;
  const DeviceBuffers &buffers;
  HostExperts *host;
  kernels::Arguments common;
  std::vector<Owned<CUmodule>> modules;
  std::vector<CUfunction> functions;
};

} // namespace mlxcel::cuda
