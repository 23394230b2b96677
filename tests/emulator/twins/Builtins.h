// Host twins of what CUDA itself gives a kernel.
#pragma once

#include "tests/emulator/twins/Thread.h"

#define __global__ __attribute__((visibility("default")))
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time, and the module's zero-filled data is poisoned before each.
#define __shared__ static

#define threadIdx (::mlxcel::emulator::place.thread)
#define blockIdx (::mlxcel::emulator::place.block)
#define blockDim (::mlxcel::emulator::place.blockSize)
#define gridDim (::mlxcel::emulator::place.gridSize)

#define MLXCEL_VECTORS(name, T)                                                                    \
  struct alignas(8) name##2 { T x, y; };                                                           \
  struct alignas(16) name##4 { T x, y, z, w; };                                                    \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                       \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
MLXCEL_VECTORS(int, int)
MLXCEL_VECTORS(uint, unsigned)
MLXCEL_VECTORS(float, float)

// Barriers and fences.

inline void __syncthreads() { mlxcel::emulator::meetThreads(0, 0, false); }
inline int __syncthreads_count(int vote) { return mlxcel::emulator::meetThreads(0, 0, vote); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
inline void __syncwarp(unsigned mask = ~0U) { mlxcel::emulator::meetLanes(mask, nullptr, nullptr); }
inline void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence() { __threadfence_block(); }
inline void __threadfence_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __nanosleep(unsigned) { mlxcel::emulator::pause(); }
[[noreturn]] inline void __trap() { mlxcel::emulator::fault("it trapped"); }

// Exchanges within a warp.

namespace mlxcel::emulator {

inline unsigned lane() { return place.thread.x % 32; }

template <typename T>
T shuffle(unsigned mask, T value, unsigned source) {
  long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = shuffleBits(mask, bits, source);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

} // namespace mlxcel::emulator

#define MLXCEL_SHUFFLE(name, source)                                                               \
  template <typename T>                                                                            \
  T name(unsigned mask, T value, unsigned by, unsigned width = 32) {                               \
    const unsigned self = mlxcel::emulator::lane(), first = self / width * width;                  \
    return mlxcel::emulator::shuffle(mask, value, source);                                         \
  }
MLXCEL_SHUFFLE(__shfl_sync, first + by % width)
MLXCEL_SHUFFLE(__shfl_xor_sync, (self ^ by) < first + width ? self ^ by : self)
MLXCEL_SHUFFLE(__shfl_up_sync, self >= first + by ? self - by : self)
MLXCEL_SHUFFLE(__shfl_down_sync, self + by < first + width ? self + by : self)

#define MLXCEL_FOLD(name, T, fold)                                                                 \
  inline T name(unsigned mask, T value) {                                                          \
    return T(mlxcel::emulator::foldLanes(mask, value, mlxcel::emulator::Fold::fold));              \
  }
MLXCEL_FOLD(__reduce_add_sync, int, Add)
MLXCEL_FOLD(__reduce_min_sync, int, Min)
MLXCEL_FOLD(__reduce_max_sync, int, Max)
MLXCEL_FOLD(__reduce_add_sync, unsigned, Add)
MLXCEL_FOLD(__reduce_min_sync, unsigned, Min)
MLXCEL_FOLD(__reduce_max_sync, unsigned, Max)
MLXCEL_FOLD(__reduce_and_sync, unsigned, And)
MLXCEL_FOLD(__reduce_or_sync, unsigned, Or)
MLXCEL_FOLD(__match_any_sync, unsigned, Match)

inline unsigned __ballot_sync(unsigned mask, int vote) {
  return __reduce_or_sync(mask, unsigned(vote != 0) << mlxcel::emulator::lane());
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

// Memory. Threads switch only where they meet, so plain updates are atomic.

#define MLXCEL_ATOMIC(name, updated)                                                               \
  template <typename T>                                                                            \
  T name(T *address, decltype(T()) value) {                                                        \
    const T old = *address;                                                                        \
    *address = updated;                                                                            \
    return old;                                                                                    \
  }
MLXCEL_ATOMIC(atomicAdd, old + value)
MLXCEL_ATOMIC(atomicSub, old - value)
MLXCEL_ATOMIC(atomicExch, value)
MLXCEL_ATOMIC(atomicMin, value < old ? value : old)
MLXCEL_ATOMIC(atomicMax, old < value ? value : old)
MLXCEL_ATOMIC(atomicAnd, old &value)
MLXCEL_ATOMIC(atomicOr, old | value)
MLXCEL_ATOMIC(atomicInc, old >= value ? 0 : old + 1)

template <typename T>
T atomicCAS(T *address, decltype(T()) expected, decltype(T()) value) {
  return atomicExch(address, *address == expected ? value : *address);
}

#define MLXCEL_LOAD(name)                                                                          \
  template <typename T>                                                                            \
  T name(const T *address) {                                                                       \
    return *address;                                                                               \
  }
MLXCEL_LOAD(__ldg)
MLXCEL_LOAD(__ldcg)
MLXCEL_LOAD(__ldcs)
MLXCEL_LOAD(__ldcv)

template <typename T>
void __stcg(T *address, decltype(T()) value) {
  *address = value;
}
#define __stcs __stcg

// Arithmetic.

extern "C" {
float fabsf(float), sqrtf(float), rintf(float), floorf(float), ceilf(float), expf(float),
    exp2f(float), logf(float), log2f(float), fminf(float, float), fmaxf(float, float),
    fmaf(float, float, float);
}
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __fmaf_rn fmaf

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline int __float2int_rn(float x) {
  return x != x ? 0 : x >= 0x1p31F ? 0x7FFFFFFF : int(rintf(x < -0x1p31F ? -0x1p31F : x));
}

template <typename A, typename B>
auto min(A a, B b) -> decltype(a + b) {
  return decltype(a + b)(b) < decltype(a + b)(a) ? b : a;
}
template <typename A, typename B>
auto max(A a, B b) -> decltype(a + b) {
  return decltype(a + b)(a) < decltype(a + b)(b) ? b : a;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const unsigned long long bytes = low | static_cast<unsigned long long>(high) << 32;
  unsigned picked = 0;
  for (int i = 0; i < 4; ++i)
    picked |= unsigned(bytes >> 8 * (selectors >> 4 * i & 7) & 255) << 8 * i;
  return picked;
}
