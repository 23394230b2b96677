// The forms in which a profile is shown.
#pragma once

#include "runtime/measure/Profile.h"
#include "runtime/support/Json.h"

namespace mlxcel {

std::string profileAsText(const TokenProfile &profile);
Json profileAsJson(const TokenProfile &profile);
/// Its timeline, in the Trace Event format.
std::string profileAsTrace(const TokenProfile &profile);
/// A line for each kernel, by its name in the IR.
std::map<std::string, std::string> figuresByKernel(const TokenProfile &profile);

} // namespace mlxcel
