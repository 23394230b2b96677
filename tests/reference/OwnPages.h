#pragma once

#include "runtime/plan/Executor.h"

namespace mlxcel::reference {

/// `capacity` with a page for every block of every slot.
Capacity withOwnPages(Capacity capacity);

/// For running steps without an engine: loads the plan, and deals each slot its pages. They are
/// shuffled, so a kernel that does not go by the page table reads the wrong ones.
std::unique_ptr<Executor> loadWithOwnPages(Device &device, const Plan &plan,
                                           std::span<const Checkpoint *const> checkpoints,
                                           Capacity capacity);

} // namespace mlxcel::reference
