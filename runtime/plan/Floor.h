// The least time that a launch could take: that of its bytes or of its arithmetic, at the peak.
#pragma once

#include "runtime/plan/Plan.h"

namespace mlxcel {

/// The rows of a step: one each of several sequences in decode, and a piece of one in prefill.
struct StepRows {
  int sequences = 1;
  int rowsEach = 1;
  int64_t position = 0; // Of each sequence's first.
};

/// What a device does in a second. Products are multiply-adds. A rate that is unknown is 0.
struct Peaks {
  double bytes = 0, floatProducts = 0, integerProducts = 0;
};

/// What no schedule can avoid, and its microseconds.
struct Floor {
  double bytes = 0, products = 0;
  double memoryTime = 0, arithmeticTime = 0;
  double time = 0; // Each launch's larger one.

  Floor &operator+=(const Floor &other);
};

/// The weights that a program loads for so many rows, repeats included, with experts chosen evenly.
uint64_t weightBytesOf(const Plan &plan, const Program &program, int rows);

/// Weights, state and activations count once each, and experts as if the rows chose them evenly.
Floor floorOf(const Plan &plan, const Launch &launch, StepRows step, const Peaks &peaks);

} // namespace mlxcel
