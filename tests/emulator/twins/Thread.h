// What the emulator gives a running kernel. The headers of this folder precede every kernel's
// source, and include no standard header, which would slow each compile.
#pragma once

namespace mlxcel::emulator {

struct Index3 {
  unsigned x, y, z;
};

/// The running thread's.
struct Place {
  Index3 thread, block, blockSize, gridSize;
  unsigned char *dynamicShared;
};

#pragma GCC visibility push(default)

extern Place place;

/// `lanes[l]` is lane l's `own`, for each bit of `mask`.
using Collective = void (*)(void *const *lanes, unsigned mask);

/// Waits for the mask's lanes that have not exited. The last to arrive runs `compute` for all.
void meetLanes(unsigned mask, void *own, Collective compute);
/// Waits for `threads` threads, or with 0 for all that have not exited. Counts their true votes.
int meetThreads(int barrier, int threads, bool vote);
/// Lets the block's other threads, and the host, run.
void pause();
/// Does so now and then, and faults in a block that polls for ever.
void notePoll();

/// The bytes land only when they are waited for. Until then the destination holds poison.
void startCopy(void *to, const void *from);
void commitCopies();
void finishCopies(int pendingGroups);

unsigned long long nanoseconds();
void noteDependencyWait();
[[noreturn]] void fault(const char *reason);

enum class Fold { Add, Min, Max, And, Or, Match };
long long shuffleBits(unsigned mask, long long bits, unsigned sourceLane);
long long foldLanes(unsigned mask, long long value, Fold fold);

/// One lane's registers in an mma. `sum` is float or int.
struct Fragments {
  void *sum;
  const unsigned *a;
  unsigned b[2];
};
void multiplyHalves(void *const *lanes, unsigned mask);
void multiplyBFloats(void *const *lanes, unsigned mask);
void multiplyBytes(void *const *lanes, unsigned mask);
void multiplySignedBytes(void *const *lanes, unsigned mask);

/// ldmatrix.x4.
void loadMatrices(unsigned *fragments, const void *row, bool transposed);

float fromHalf(unsigned bits);
unsigned toHalf(float value);
unsigned toBFloat(float value);

#pragma GCC visibility pop

} // namespace mlxcel::emulator
