// The host kernel of HandOverTest.cpp's plan.
#include "kernels/common/Worker.h"

#include <chrono>
#include <thread>

using namespace mlxcel::kernels;

/// Adds 1 to each row's value, after a delay that the first decides. A negative one gets it stuck.
extern "C" void increment(const Arguments &args, const Worker &) {
  const int *input = operand<int>(args, 0);
  std::this_thread::sleep_for(
      std::chrono::microseconds(input[0] < 0 ? 3'600'000'000 : input[0] * 7919 % 300));
  for (int row = 0; row < args.rowCount; ++row)
    operand<int>(args, 1)[row] = input[row] + 1;
}
