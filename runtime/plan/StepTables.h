// A step as kernels read it: its tables side by side, so that one copy takes it to a device.
//
//   | rows | segments | RoPE positions | draws |
#pragma once

#include "runtime/plan/Plan.h"
#include "runtime/plan/Step.h"

namespace mlxcel {

class StepTables {
public:
  explicit StepTables(const Plan &plan);

  /// Room for a step of any of the plan's programs, or for both tables of a joint one.
  uint64_t mostBytes() const { return largest; }

  /// Pads `step` to `rowCount` rows. An `Error` unless `program` and `capacity` can take it.
  std::vector<std::byte> pack(const Step &step, const Program &program, Capacity capacity,
                              int rowCount, int ticket) const;

  /// The piece's rows and then the step's, whose own tables `pack` makes.
  static std::vector<std::byte> packJoint(const Step &piece, const Step &step, Capacity capacity);

  /// An `Error` if a row is outside the slots or the context.
  static void checkRows(std::span<const Row> rows, Capacity capacity);

  /// Points `args` at the tables of `args.rowCount` rows that were copied to `packed`.
  static void bind(kernels::Arguments &args, std::byte *packed);

private:
  Contract contract;
  uint64_t largest = 0;
};

} // namespace mlxcel
