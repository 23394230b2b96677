// The GPUs that run a model together, joined by NCCL.
#pragma once

#include "runtime/cuda/Handles.h"

struct ncclComm; // NOLINT(readability-identifier-naming)

namespace mlxcel::cuda {

class Group {
public:
  static std::string newName();

  /// Returns once all the ranks have joined.
  Group(const Context &context, const std::string &name, int rank, int ranks);

  /// Queues a copy of every rank's `floats` to `all`, in the ranks' order. A graph may capture it.
  /// An all-reduce would move less, but promises no order of addition.
  void gather(const void *own, void *all, uint64_t floats, CUstream stream) const;

private:
  struct Leave {
    void operator()(ncclComm *comm) const;
  };
  std::unique_ptr<ncclComm, Leave> comm;
};

} // namespace mlxcel::cuda
