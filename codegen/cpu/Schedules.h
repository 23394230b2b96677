// What the schedules of the CPU's skeletons share. Their source depends on neither the mode nor the
// number of rows, so a kernel is compiled once.
#pragma once

#include "codegen/Schedule.h"

namespace mlxcel::cpu {

/// `nanoseconds` is roughly what one row costs one core. It decides how finely the pool may split
/// the phase: short ones stay on one thread, where they need no barrier.
ScheduledPhase phase(std::string suffix, std::string call, int64_t nanoseconds,
                     int64_t threadBytes = 0);

/// For one row.
int64_t nanosecondsOf(const HookShape &hook);

/// Places the fields of a row's record in a kernel's scratch.
class RowRecord {
public:
  /// Gives the field's offset. Two vectors may be read from anywhere in it.
  int64_t add(int64_t bytes);
  /// An odd number of cache lines, so that the rows' fields fall in different sets.
  int64_t bytes() const;

private:
  int64_t lines = 0;
};

Schedule schedule(const MatmulShape &shape, const ScheduleRequest &request);

} // namespace mlxcel::cpu
