// A host twin of each function in kernels/cuda/Primitives.h, in its order.
#pragma once

#include "tests/emulator/twins/Builtins.h"

namespace mlxcel::kernels {

inline unsigned char *sharedMemory() { return emulator::place.dynamicShared; }
inline void releaseSuccessor() {}
inline void waitForPredecessor(bool = true) { emulator::noteDependencyWait(); }

inline void copyAsync(void *to, const void *from) { emulator::startCopy(to, from); }
inline void copyWeightsAsync(void *to, int offset, const void *from) {
  copyAsync(static_cast<char *>(to) + offset, from);
}
inline void commitCopies() { emulator::commitCopies(); }
template <int Pending>
void waitForCopies() {
  emulator::finishCopies(Pending);
}

template <int Count>
void loadCoherent(unsigned (&words)[Count], const unsigned *from) {
  emulator::notePoll();
  __builtin_memcpy(words, __builtin_assume_aligned(from, sizeof words), sizeof words);
}
inline void finishPreparing() {}
inline void prefetchToL2(const void *) {}
inline void prefetchToL1(const void *address, unsigned *sink) {
  __builtin_memcpy(sink, address, sizeof *sink);
}
inline int loadNow(const int *address) { return *address; }

template <typename T>
T *computedOnce(T *address) {
  return address;
}

inline void assume(bool fact) {
  if (!fact)
    __builtin_trap();
}

inline void storeCoherent(unsigned *to, unsigned first, unsigned second) {
  *reinterpret_cast<uint2 *>(to) = {first, second};
}

inline void addToGlobal(float *total, float value) { atomicAdd(total, value); }

inline unsigned long long loadAcquire(const unsigned long long *flag) {
  emulator::pause();
  return __atomic_load_n(flag, __ATOMIC_ACQUIRE);
}
inline void storeRelease(unsigned long long *flag, unsigned long long value) {
  __atomic_store_n(flag, value, __ATOMIC_RELEASE);
}
inline unsigned long long nanoseconds() { return emulator::nanoseconds(); }

inline int dot4(unsigned codes, unsigned activations, int sum) {
  for (int shift = 0; shift < 32; shift += 8)
    sum += int(codes >> shift & 255) * static_cast<signed char>(activations >> shift);
  return sum;
}

inline unsigned pickBytes(unsigned low, unsigned high, unsigned selectors) {
  unsigned picked = __byte_perm(low, high, selectors);
  for (int i = 0; i < 4; ++i)
    if (const unsigned byte = 255U << 8 * i; selectors >> 4 * i & 8)
      picked = picked >> 8 * i & 128 ? picked | byte : picked & ~byte;
  return picked;
}

inline void meetBlock() { __syncthreads(); }

inline unsigned selectBits(unsigned mask, unsigned chosen, unsigned other) {
  return (chosen & mask) | (other & ~mask);
}

inline float halfToFloat(unsigned bits) { return emulator::fromHalf(bits); }
inline unsigned packHalves(float low, float high) {
  return emulator::toHalf(low) | emulator::toHalf(high) << 16;
}
inline unsigned scaleHalves(unsigned halves, unsigned offsets, unsigned scales) {
  const auto low = [](unsigned bits) { return halfToFloat(bits); };
  const auto high = [](unsigned bits) { return halfToFloat(bits >> 16); };
  halves = packHalves(low(halves) - low(offsets), high(halves) - high(offsets));
  return packHalves(low(halves) * low(scales), high(halves) * high(scales));
}
inline unsigned packBFloats(float low, float high) {
  return emulator::toBFloat(low) | emulator::toBFloat(high) << 16;
}

inline void mma(emulator::Collective multiply, emulator::Fragments own) {
  emulator::meetLanes(~0U, &own, multiply);
}
inline void mmaHalf(float (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  mma(emulator::multiplyHalves, {sum, a, {b0, b1}});
}
inline void mmaBFloat(float (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  mma(emulator::multiplyBFloats, {sum, a, {b0, b1}});
}
template <bool SignedA>
void mmaBytes(int (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1, int start) {
  sum[0] = sum[1] = sum[2] = sum[3] = start;
  mma(SignedA ? emulator::multiplySignedBytes : emulator::multiplyBytes, {sum, a, {b0, b1}});
}
template <bool SignedA>
void mmaBytes(int (&sum)[4], unsigned a0, unsigned a1, unsigned b, int start) {
  mmaBytes<SignedA>(sum, {a0, a1, 0, 0}, b, 0, start);
}

template <bool Transposed = false>
void loadMatrices(unsigned (&fragments)[4], const void *row) {
  emulator::loadMatrices(fragments, row, Transposed);
}

} // namespace mlxcel::kernels
