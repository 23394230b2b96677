// What a program costs, as reports and profiles count it.
#pragma once

#include "runtime/plan/Plan.h"

namespace mlxcel {

/// One phase of one kernel, however often the program runs it.
struct Stage {
  std::string name;
  int kernel = 0;
  int phase = 0;
  int count = 0;
  uint64_t bytes = 0; // Of one run. A kernel's bytes all go to its main phase.
};

/// How many earlier positions a row at `position` attends to.
int64_t positionsBehind(const Kernel &kernel, int64_t position);

/// In order of first use. The bytes are those of one row at `position`.
std::vector<Stage> stagesOf(const Plan &plan, const Program &program, int64_t position = 0);

/// The weights and state that one row at `position` reads and writes.
uint64_t tokenBytes(const Plan &plan, const Program &program, int64_t position = 0);

/// The module that holds its functions. There is none if it only calls a library.
std::optional<int> moduleOf(const Plan &plan, const Kernel &kernel);

/// As `Launch::scope`, which a launch of a piece takes from its twin in a decode program.
std::string scopeOf(const Plan &plan, const Program &program, const Launch &launch);

/// The main entry's decode program for this many rows. An `Error` when there is none.
const Program &decodeProgram(const Plan &plan, int rows = 1);

} // namespace mlxcel
