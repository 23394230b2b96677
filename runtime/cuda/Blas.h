// Prefill's matrix products, through cuBLASLt.
#pragma once

#include "runtime/cuda/Handles.h"
#include "runtime/plan/Plan.h"

#include <future>

namespace mlxcel::cuda {

/// A `Gemm` with its addresses.
struct GemmCall {
  const Gemm *shape = nullptr;
  const std::byte *weight = nullptr, *input = nullptr;
  std::byte *result = nullptr;
  int rowCount = 0;
  const std::byte *addend = nullptr; // Null if there is none.
};

class Blas {
public:
  static constexpr uint64_t WorkspaceBytes = 32 << 20;

  /// An `Error` if there is no such library, which says how to get it.
  static void requireInstalled();

  /// The library is slow to start, so a thread loads it and chooses algorithms for `expected`. No
  /// stream may be capturing until that is done.
  Blas(const Context &context, std::vector<GemmCall> expected);
  ~Blas();

  void waitUntilLoaded();
  /// The same, and an `Error` if it could not be.
  void requireLoaded();
  void multiply(const GemmCall &call, CUstream stream);

private:
  class Session;
  DeviceMemory workspace{WorkspaceBytes};
  std::shared_future<std::shared_ptr<Session>> session;
};

} // namespace mlxcel::cuda
