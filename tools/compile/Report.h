// What one greedy token of a plan launches and moves, and the memory that the plan needs.
#pragma once

#include "driver/Tune.h"
#include "runtime/support/Json.h"

namespace mlxcel {

Json reportAsJson(const Plan &plan, int context);
std::string reportAsText(const Plan &plan, std::string_view targetName, int context);

/// One row's pass through each of its entries that draft.
Json drafterAsJson(const Plan &plan);

/// The memory of a vision tower's plan.
/// What one of several ranks holds, and reads and gathers for a token.
Json rankAsJson(const Plan &plan, int context);
std::string rankAsText(const Plan &plan, int context);

Json towerAsJson(const Plan &plan);
std::string towerAsText(const Plan &plan);

/// Every candidate's time, from which the default tiles can learn.
Json reportAsJson(const Tuning &tuning);
std::string reportAsText(const Tuning &tuning);

} // namespace mlxcel
