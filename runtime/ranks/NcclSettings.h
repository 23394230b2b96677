#pragma once

#include <string>

namespace mlxcel::ranks {

/// Whether `MLXCEL_RANKS_SHARE_GPU` lets ranks take turns on one GPU, which is of use only to test.
bool ranksShareGpu();

/// Before NCCL is loaded. Keeps its sockets to the interface that the ranks met on, unless the user
/// has named others.
void setUpNccl(const std::string &interface, int rank);

} // namespace mlxcel::ranks
