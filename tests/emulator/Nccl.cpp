// NCCL's all-gather between the processes of one machine, through shared memory.
#include "runtime/cuda/Nccl.h"
#include "tests/emulator/Emulator.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <thread>

using namespace mlxcel::emulator;

namespace {

constexpr size_t MostRanks = 8, PieceBytes = 256 << 10;

struct Board {
  std::atomic<uint64_t> arrivals;
  size_t counts[MostRanks];
  std::byte pieces[MostRanks][PieceBytes];
};

} // namespace

struct ncclComm { // NOLINT(readability-identifier-naming)
  Board *board;
  size_t rank, ranks;
  uint64_t meetings = 0;

  /// As the real one does, it waits for ever for a rank that has gone.
  void meet() {
    ++board->arrivals;
    for (++meetings; board->arrivals < meetings * ranks;)
      std::this_thread::sleep_for(std::chrono::microseconds(50));
  }

  void gather(const std::byte *own, std::byte *all, size_t bytes) {
    for (size_t first = 0; first < bytes; first += PieceBytes) {
      const size_t size = std::min(PieceBytes, bytes - first);
      std::memcpy(board->pieces[rank], own + first, size);
      board->counts[rank] = bytes;
      meet();
      for (size_t other = 0; other < ranks; ++other) {
        if (board->counts[other] != bytes)
          return raiseFault(CUDA_ERROR_LAUNCH_FAILED, "the ranks gather different sizes");
        std::memcpy(all + other * bytes + first, board->pieces[other], size);
      }
      meet();
    }
  }
};

const char *ncclGetErrorString(ncclResult_t) { return "the emulator refused the call"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  static std::atomic<int> made = 0;
  std::snprintf(id->internal, sizeof id->internal, "/mlxcel-emulator-%d-%d", getpid(), ++made);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm **comm, int ranks, ncclUniqueId id, int rank) {
  if (rank < 0 || rank >= ranks || size_t(ranks) > MostRanks || blockingCallStatus())
    return ncclInvalidArgument;
  const int file = shm_open(id.internal, O_RDWR | O_CREAT, 0600);
  void *memory = file < 0 || ftruncate(file, sizeof(Board))
                     ? MAP_FAILED
                     : mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (memory == MAP_FAILED)
    return ncclSystemError;
  *comm = new ncclComm{static_cast<Board *>(memory), size_t(rank), size_t(ranks)};
  (*comm)->meet();
  shm_unlink(id.internal);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm *comm) {
  munmap(comm->board, sizeof(Board));
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclAllGather(const void *own, void *all, size_t count, ncclDataType_t type,
                           ncclComm *comm, CUstream stream) {
  const size_t bytes = count * sizeof(float);
  if (type != ncclFloat32 || !isAllocated(own, bytes) || !isAllocated(all, bytes * comm->ranks))
    return ncclInvalidArgument;
  const CUresult status = enqueue(stream, [=] {
    traced("ncclDevKernel_AllGather", [&] {
      comm->gather(static_cast<const std::byte *>(own), static_cast<std::byte *>(all), bytes);
    });
  });
  return status ? ncclSystemError : ncclSuccess;
}
