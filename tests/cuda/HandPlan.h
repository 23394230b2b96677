// Plans written by hand, so that the runtime and the emulator are tested without the compiler.
#pragma once

#include "runtime/cuda/CudaDevice.h"
#include "runtime/support/File.h"
#include "tests/support/ExpectError.h"

#include <gmock/gmock.h>

namespace mlxcel {

class HandPlan : public testing::Test {
protected:
  void SetUp() override;
  static bool isEmulated();

  /// One sequence from position 0.
  static Step stepOf(const std::vector<int32_t> &tokens) {
    return StepBuilder().add({}, tokens).step();
  }
  /// Makes `source` the plan's module. `KERNEL(name)` opens a function of `args`.
  void compile(const std::string &source);
  int addBuffer(Buffer::Kind kind, uint64_t bytes);
  Launch launch(const std::string &function, std::vector<Operand> operands, int threads = 32,
                Extent blocks = {}, int sharedBytes = 0);
  Launch launch(const Gemm &gemm, std::vector<Operand> operands);
  void load(std::span<const Checkpoint *const> checkpoints = {});

  template <typename T>
  std::vector<T> read(int buffer) {
    std::vector<T> values(plan.buffers[buffer].bytes / sizeof(T));
    executor->read({buffer, 0}, std::as_writable_bytes(std::span(values)));
    return values;
  }

  TemporaryFolder folder;
  Plan plan;
  std::unique_ptr<Device> device;
  std::unique_ptr<Executor> executor;
};

} // namespace mlxcel
