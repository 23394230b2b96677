// A profile beside an earlier one, kernel by kernel.
#pragma once

#include "runtime/support/Json.h"

#include <map>
#include <optional>

namespace mlxcel {

/// What `profile --json` printed, as far as a comparison needs it.
struct KernelTimes {
  struct Time {
    std::string name;
    double microseconds = 0, noise = 0; // Over all the kernel's launches.
  };
  std::vector<Time> kernels;
  Time whole;                                    // Its name is "token" or "prompt".
  std::map<std::string, std::string> conditions; // The device and the workload, by their keys.

  static KernelTimes of(const Json &profile);
  /// An `Error` unless the file is such a profile.
  static KernelTimes read(const Path &file);
};

/// The largest changes first, and then the whole's.
Json changesAsJson(const KernelTimes &before, const KernelTimes &after);
std::string changesAsText(const KernelTimes &before, const KernelTimes &after);

} // namespace mlxcel
