// What this machine has, and whether its GPU computes a model as the CPU does.
#pragma once

#include "runtime/engine/Model.h"
#include "runtime/measure/DoctorKernels.h"

namespace mlxcel {

struct Finding {
  std::string name;
  bool found = false;
  std::string detail;
};

std::vector<Finding> findDevices(int threads);
/// The compilers too.
std::vector<Finding> findLibraries();

/// Empty when the device is the CPU itself.
std::vector<KernelCheck> checkModel(const LocatedModel &located,
                                    const engine::LoadOptions &options);

} // namespace mlxcel
