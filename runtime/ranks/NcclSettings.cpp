#include "runtime/ranks/NcclSettings.h"

#include "runtime/support/Environment.h"

#include <cstdlib>

namespace mlxcel::ranks {

bool ranksShareGpu() { return environmentFlag("MLXCEL_RANKS_SHARE_GPU"); }

void setUpNccl(const std::string &interface, int rank) {
  const auto byDefault = [](const char *name, const std::string &value) {
    setenv(name, value.c_str(), /*replace=*/0);
  };
  byDefault("NCCL_SOCKET_IFNAME", '=' + interface);
  byDefault("NCCL_RAS_ENABLE", "0"); // Its monitor would listen on a port of its own.
  if (!ranksShareGpu())
    return;
  // NCCL refuses two ranks on one GPU, unless it takes them for two machines.
  setenv("NCCL_HOSTID", ("rank" + std::to_string(rank)).c_str(), /*replace=*/1);
  byDefault("NCCL_IB_DISABLE", "1");
}

} // namespace mlxcel::ranks
