#include "runtime/cuda/Group.h"

#include "runtime/cuda/Nccl.h"
#include "runtime/support/Error.h"

namespace mlxcel::cuda {

template <>
[[noreturn]] void failCall(const char *function, ncclResult_t status);

namespace {

struct Nccl {
  Library library{WantedLibrary{
      {"libnccl.so.2"},
      "--tensor-parallel needs NCCL: pip install 'mlxcel[cuda]', or apt install libnccl2"}};

  MLXCEL_SYMBOL(ncclGetErrorString);
  MLXCEL_SYMBOL(ncclGetUniqueId);
  MLXCEL_SYMBOL(ncclCommInitRank);
  MLXCEL_SYMBOL(ncclCommAbort);
  MLXCEL_SYMBOL(ncclAllGather);
};

const Nccl &nccl() {
  static const Nccl loaded;
  return loaded;
}

} // namespace

template <>
void failCall(const char *function, ncclResult_t status) {
  fail("NCCL error in {}: {}", function, nccl().ncclGetErrorString.unchecked(status));
}

std::string Group::newName() {
  ncclUniqueId id{};
  nccl().ncclGetUniqueId(&id);
  return {id.internal, sizeof id.internal};
}

Group::Group(const Context &context, const std::string &name, int rank, int ranks) {
  ncclUniqueId id{};
  name.copy(id.internal, sizeof id.internal);
  context.enter();
  ncclComm *joined = nullptr;
  nccl().ncclCommInitRank(&joined, ranks, id, rank);
  comm.reset(joined);

  // NCCL connects and takes its buffers at the first use of each protocol. That should be before
  // the memory is divided, and outside a capture.
  constexpr uint64_t MostFloats = 1 << 20;
  const DeviceMemory all(ranks * MostFloats * sizeof(float));
  const Stream stream;
  for (uint64_t floats = 1 << 10; floats <= MostFloats; floats *= 32)
    gather(all.data() + rank * floats * sizeof(float), all.data(), floats, stream);
  driver().cuStreamSynchronize(stream);
}

/// Destroying it instead would wait for the other ranks, which may be gone.
void Group::Leave::operator()(ncclComm *comm) const { nccl().ncclCommAbort.unchecked(comm); }

void Group::gather(const void *own, void *all, uint64_t floats, CUstream stream) const {
  nccl().ncclAllGather(own, all, floats, ncclFloat32, comm.get(), stream);
}

} // namespace mlxcel::cuda
