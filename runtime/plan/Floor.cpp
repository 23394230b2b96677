#include "runtime/plan/Floor.h"

#include "runtime/plan/Stages.h"

#include <algorithm>
#include <cmath>

namespace mlxcel {
namespace {

/// How many times one row's experts the rows choose between them.
double distinctChoices(double share, int rows) {
  return share > 0 ? (1 - std::pow(1 - share, rows)) / share : 0;
}

uint64_t sharedBytesOf(const Kernel &kernel) {
  return kernel.bytes - kernel.work.rowBytes - kernel.work.sequenceBytes - kernel.work.expertBytes;
}

double bytesOf(const Kernel &kernel, const Launch &launch, StepRows step) {
  const Work &work = kernel.work;
  const int rows = step.sequences * step.rowsEach;
  const uint64_t eachSequence =
      work.sequenceBytes + kernel.bytesPerPosition * positionsBehind(kernel, step.position);
  uint64_t eachRow = work.rowBytes;
  for (const Operand &operand : launch.operands)
    eachRow += operand.rowBytes;
  return double(sharedBytesOf(kernel) + eachSequence * step.sequences + eachRow * rows) +
         double(work.expertBytes) * distinctChoices(work.expertShare, rows);
}

/// By all the rows together, each one's own included.
double positionsSeen(const Kernel &kernel, StepRows step) {
  int64_t seen = 0;
  for (int row = 0; row < step.rowsEach; ++row)
    seen += positionsBehind(kernel, step.position + row) + 1;
  return double(seen * step.sequences);
}

double microsecondsFor(double amount, double perSecond) {
  return perSecond > 0 ? 1e6 * amount / perSecond : 0;
}

} // namespace

Floor &Floor::operator+=(const Floor &other) {
  bytes += other.bytes;
  products += other.products;
  memoryTime += other.memoryTime;
  arithmeticTime += other.arithmeticTime;
  time += other.time;
  return *this;
}

uint64_t weightBytesOf(const Plan &plan, const Program &program, int rows) {
  double bytes = 0;
  for (const Launch &launch : program.launches) {
    const Kernel &kernel = plan.kernels[launch.kernel];
    bytes += double(sharedBytesOf(kernel) * kernel.weightReads) +
             double(kernel.work.expertBytes) * distinctChoices(kernel.work.expertShare, rows);
  }
  return uint64_t(bytes);
}

Floor floorOf(const Plan &plan, const Launch &launch, StepRows step, const Peaks &peaks) {
  const Kernel &kernel = plan.kernels[launch.kernel];
  const Work &work = kernel.work;
  const double rows = step.sequences * step.rowsEach;
  const double integers = rows * double(work.integerProducts);
  const double floats = rows * double(work.floatProducts) +
                        positionsSeen(kernel, step) * double(work.productsPerPosition);

  Floor floor{.bytes = bytesOf(kernel, launch, step), .products = floats + integers};
  floor.memoryTime = microsecondsFor(floor.bytes, peaks.bytes);
  floor.arithmeticTime = microsecondsFor(floats, peaks.floatProducts) +
                         microsecondsFor(integers, peaks.integerProducts);
  floor.time = std::max(floor.memoryTime, floor.arithmeticTime);
  return floor;
}

} // namespace mlxcel
