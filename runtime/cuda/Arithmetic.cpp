#include "runtime/cuda/Arithmetic.h"

#include "runtime/cuda/Blas.h"

#include <algorithm>
#include <chrono>

namespace mlxcel::cuda {
namespace {

constexpr int SmallestSide = 64, LargestSide = 8192, Repeats = 4;
/// The launches and the wait are lost in a pass of this many seconds.
constexpr double LongEnough = 0.005;

/// One matrix is both the factors, and the result is of floats.
uint64_t factorBytes(int side) { return uint64_t(side) * side * sizeof(uint16_t); }
uint64_t resultBytes(int side) { return uint64_t(side) * side * sizeof(float); }

double secondsOfProducts(Blas &blas, int side) {
  const DeviceMemory factor(factorBytes(side)), result(resultBytes(side));
  const Stream stream;
  driver().cuMemsetD8Async(deviceAddress(factor.data()), 0x3C, factorBytes(side), stream);
  const Gemm shape{
      .rows = side, .columns = side, .weightPitch = side, .inputPitch = side, .resultPitch = side};
  const auto multiply = [&](int times) {
    for (int time = 0; time < times; ++time)
      blas.multiply({&shape, factor.data(), factor.data(), result.data(), side}, stream);
    driver().cuStreamSynchronize(stream);
  };
  multiply(1); // Chooses the algorithm, and loads its kernel.
  const auto start = std::chrono::steady_clock::now();
  multiply(Repeats);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

} // namespace

double measureProductRate(const Context &context, uint64_t maxBytes) {
  const auto fits = [&](int side) {
    return Blas::WorkspaceBytes + factorBytes(side) + resultBytes(side) <= maxBytes;
  };
  if (!fits(SmallestSide))
    return 0;
  Blas blas(context, {});
  double best = 0, seconds = 0;
  for (int side = SmallestSide; side <= LargestSide && fits(side) && seconds < LongEnough;
       side *= 2) {
    seconds = secondsOfProducts(blas, side);
    best = std::max(best, double(Repeats) * side * side * side / seconds);
  }
  return best;
}

} // namespace mlxcel::cuda
