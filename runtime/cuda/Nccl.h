// The few of NCCL's calls that are used, as NCCL 2 declares them. So a build needs none of its
// files.
#pragma once

#include <cuda.h>

// NOLINTBEGIN(readability-identifier-naming): the names are NCCL's
extern "C" {

struct ncclComm;
struct ncclUniqueId {
  char internal[128];
};
enum ncclResult_t : int { ncclSuccess = 0, ncclSystemError = 2, ncclInvalidArgument = 4 };
enum ncclDataType_t : int { ncclFloat32 = 7 };

const char *ncclGetErrorString(ncclResult_t result);
ncclResult_t ncclGetUniqueId(ncclUniqueId *id);
ncclResult_t ncclCommInitRank(ncclComm **comm, int ranks, ncclUniqueId id, int rank);
ncclResult_t ncclCommAbort(ncclComm *comm);
ncclResult_t ncclAllGather(const void *own, void *all, size_t count, ncclDataType_t type,
                           ncclComm *comm, CUstream stream);
}
// NOLINTEND(readability-identifier-naming)
