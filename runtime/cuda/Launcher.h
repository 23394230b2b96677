#pragma once

#include "runtime/cuda/Blas.h"
#include "runtime/cuda/DeviceBuffers.h"
#include "runtime/cuda/SampledTokens.h"
#include "runtime/plan/JointProgram.h"
#include "runtime/plan/Round.h"

namespace mlxcel::cuda {

class Group;
class HostExperts;

/// Turns a program into launches on a stream, be it capturing or not.
class Launcher {
public:
  /// Loads the plan's modules. `host` is for a plan with kernels on the CPU, and `group` for one
  /// rank's.
  Launcher(const Plan &plan, Capacity capacity, const DeviceBuffers &buffers,
           const SampledTokens &sampled, const PinnedMemory &maskBoard, HostExperts *host,
           const Group *group);

  /// `blas` is for a program with `Gemm` phases.
  void enqueue(const Program &program, int rowCount, CUstream stream, Blas *blas) const;
  /// The step's tables lie where they always do, and those of all the rows at `jointTables`.
  void enqueue(const JointProgram &program, int pieceRows, int stepRows, std::byte *jointTables,
               CUstream stream) const;
  void enqueue(const Round &round, const PinnedMemory &report, CUstream stream) const;
  /// Each of the plan's products, at its program's full rows.
  std::vector<GemmCall> gemmCalls() const;

private:
  struct Queue {
    CUstream stream;
    Blas *blas;
    /// Only our own kernels keep the promise in `waitForPredecessor`, so only they are overlapped.
    bool endsInOurKernel = false;
  };

  void enqueueProgram(const Program &program, const kernels::Arguments &step, Queue queue) const;
  void enqueueLaunch(const Launch &launch, kernels::Arguments args, Queue &queue) const;
  void enqueuePhases(const Kernel &kernel, kernels::Arguments &args, Queue &queue) const;
  kernels::Arguments withTables(std::byte *tables, int rowCount) const;
  kernels::Arguments argumentsOf(const Program &program, int rowCount) const;
  kernels::Arguments withOperands(kernels::Arguments args, const Launch &launch) const;
  GemmCall gemmCall(const Gemm &gemm, const kernels::Arguments &args) const;

  const Plan &plan;
  const DeviceBuffers &buffers;
  HostExperts *host;
  const Group *group;
  kernels::Arguments common;
  std::vector<Owned<CUmodule>> modules;
  std::vector<CUfunction> functions;
};

} // namespace mlxcel::cuda
