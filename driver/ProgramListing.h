// A plan's programs as text: what code generation made of the IR for each mode and number of rows.
#pragma once

#include "runtime/plan/Plan.h"

namespace mlxcel {

/// "forward.prefill256"
std::string nameOf(const Program &program);

/// Each kernel's phases, then the launches in order, the transfers to and from the CPU among them.
std::string listProgram(const Plan &plan, const Program &program);

} // namespace mlxcel
