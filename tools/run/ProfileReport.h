// The forms in which a profile is shown.
#pragma once

#include "runtime/measure/Profile.h"
#include "runtime/support/Json.h"

namespace mlxcel {

std::string profileAsText(const Profile &profile);
Json profileAsJson(const Profile &profile);
/// Its timeline, in the Trace Event format.
std::string profileAsTrace(const Profile &profile);
/// A line for each kernel, by its name in the IR.
std::map<std::string, std::string> figuresByKernel(const Profile &profile);

} // namespace mlxcel
