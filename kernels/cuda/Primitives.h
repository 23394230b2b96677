// All of the kernels' inline PTX. The emulator has a host twin of each function here, and of the
// built-ins that kernels use directly (threadIdx, __syncthreads, __shfl_xor_sync and the like).
#pragma once

#include "kernels/common/Platform.h"

#ifdef __CUDACC__

namespace mlxcel::kernels {

/// The launch's dynamic shared memory, aligned to 128 bytes.
MLXCEL_INLINE u8 *sharedMemory() {
  extern __shared__ __align__(128) u8 dynamicShared[];
  return dynamicShared;
}

/// Lets the next kernel start, once some thread of every block has called it.
MLXCEL_INLINE void releaseSuccessor() {
#if MLXCEL_DEPENDENT_LAUNCH
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// Every kernel calls this on every path before it reads what its predecessor writes, or writes
/// what that uses. The successor is released only afterwards, so before its own wait a kernel may
/// rely on all but its immediate predecessor having finished. What it touches by then, its op
/// declares (`Overlapping` in ir/Interfaces.td). A block with nothing to do may leave without this
/// call, if another block makes it.
///
/// A matmul's first and last phases release earlier. Its product between them keeps the rule: that
/// releases only after its own wait, reads only weights and ids until then, and writes only the
/// scratch. So to their neighbours the three still behave as one kernel.
MLXCEL_INLINE void waitForPredecessor(bool release = true) {
#if MLXCEL_DEPENDENT_LAUNCH
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  if (release)
    releaseSuccessor();
}

/// ptxas moves the wait above any arithmetic that it can, which puts that arithmetic on the
/// critical path. It moves nothing across this signal to the profiler.
MLXCEL_INLINE void finishPreparing() {
#if MLXCEL_DEPENDENT_LAUNCH
  asm volatile("pmevent 0;" ::: "memory");
#endif
}

/// `__syncthreads` for warps that come to it on different paths.
MLXCEL_INLINE void meetBlock() { asm volatile("barrier.sync 0;" ::: "memory"); }

MLXCEL_INLINE u32 sharedAddress(const void *pointer) {
  return u32(__cvta_generic_to_shared(pointer));
}

/// Starts a copy of 16 bytes to shared memory.
MLXCEL_INLINE void copyAsync(void *to, const void *from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(sharedAddress(to)), "l"(from)
               : "memory");
}

/// The same, to a constant `offset` from `to`, for data that is read once a token and should not
/// push code and state out of L2. Only for grids with no third dimension.
MLXCEL_INLINE void copyWeightsAsync(void *to, int offset, const void *from) {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  // ptxas 13.0 emits an illegal instruction when it can put part of this address in a uniform
  // register. It cannot see through an exclusive or with a zero that it does not know.
  const u32 address = (sharedAddress(to) ^ blockIdx.z) + offset;
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(address),
               "l"(from), "l"(policy)
               : "memory");
}

MLXCEL_INLINE void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most `Pending` of this thread's committed groups are still in flight.
template <int Pending>
MLXCEL_INLINE void waitForCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

MLXCEL_INLINE void prefetchToL2(const void *address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// `prefetch.global.L1` gains nothing over L2's, and a load that nothing uses is dropped. So this
/// copies a word through L1 to `sink`, in shared memory, which nothing else may use. Wait for the
/// copies before the block ends.
MLXCEL_INLINE void prefetchToL1(const void *address, u32 *sink) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(sharedAddress(sink)), "l"(address));
  commitCopies(); // The copies of one group may not share a destination.
}

/// A load that stays where it is written. ptxas moves a plain one down to its use. Within a block's
/// scope it is cached as a plain one is.
MLXCEL_INLINE int loadNow(const int *address) {
  int value;
  asm volatile("ld.relaxed.cta.global.b32 %0, [%1];" : "=r"(value) : "l"(address));
  return value;
}

/// Hides how an address came about. The compiler would otherwise work it out again at each use.
template <typename T>
MLXCEL_INLINE T *computedOnce(T *address) {
  asm volatile("" : "+l"(address));
  return address;
}

MLXCEL_INLINE void assume(bool fact) { __builtin_assume(fact); }

/// Aligned words that another running block may be writing. Each pair is whole, old or new.
MLXCEL_INLINE void loadCoherent(u32 (&words)[4], const u32 *from) {
  asm volatile("{ .reg .b64 a, b; ld.relaxed.gpu.global.v2.b64 {a, b}, [%4];"
               "mov.b64 {%0,%1}, a; mov.b64 {%2,%3}, b; }"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(from)
               : "memory");
}

MLXCEL_INLINE void loadCoherent(u32 (&words)[2], const u32 *from) {
  asm volatile("{ .reg .b64 a; ld.relaxed.gpu.global.b64 a, [%2]; mov.b64 {%0,%1}, a; }"
               : "=r"(words[0]), "=r"(words[1])
               : "l"(from)
               : "memory");
}

MLXCEL_INLINE void storeCoherent(u32 *to, u32 first, u32 second) {
  asm volatile("{ .reg .b64 a; mov.b64 a, {%1,%2}; st.relaxed.gpu.global.b64 [%0], a; }" ::"l"(to),
               "r"(first), "r"(second)
               : "memory");
}

/// `atomicAdd` to global memory, which waits for no answer. Where the compiler cannot tell which
/// memory an address is in, its own `atomicAdd` tries it, and waits to hear whether that worked.
MLXCEL_INLINE void addToGlobal(float *total, float value) {
  asm volatile("red.global.add.f32 [%0], %1;" ::"l"(total), "f"(value) : "memory");
}

/// Flags shared with the CPU. What was written before the store is seen after the load.
MLXCEL_INLINE u64 loadAcquire(const u64 *flag) {
  u64 value;
  asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  return value;
}

MLXCEL_INLINE void storeRelease(u64 *flag, u64 value) {
  asm volatile("st.release.sys.u64 [%0], %1;" ::"l"(flag), "l"(value) : "memory");
}

MLXCEL_INLINE u64 nanoseconds() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

/// Four unsigned bytes times four signed bytes.
MLXCEL_INLINE int dot4(u32 codes, u32 activations, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(codes), "r"(activations));
  return sum;
}

/// `__byte_perm`, but a selector from 8 on gives eight copies of its byte's top bit.
MLXCEL_INLINE u32 pickBytes(u32 low, u32 high, u32 selectors) {
  u32 picked;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selectors));
  return picked;
}

/// The bits of `chosen` where `mask` has ones, and else those of `other`. Given a constant mask,
/// the compiler would take two instructions.
MLXCEL_INLINE u32 selectBits(u32 mask, u32 chosen, u32 other) {
  u32 bits;
  asm("lop3.b32 %0, %1, %2, %3, 0xE2;" : "=r"(bits) : "r"(chosen), "r"(mask), "r"(other));
  return bits;
}

/// The low 16 bits as float16.
MLXCEL_INLINE float halfToFloat(u32 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(u16(bits)));
  return value;
}

MLXCEL_INLINE u32 packHalves(float low, float high) {
  u32 bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}

/// (halves - offsets) * scales, on pairs of float16.
MLXCEL_INLINE u32 scaleHalves(u32 halves, u32 offsets, u32 scales) {
  asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(halves) : "r"(offsets));
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(halves) : "r"(scales));
  return halves;
}

MLXCEL_INLINE u32 packBFloats(float low, float high) {
  u32 bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}

/// mma.m16n8k16 on float16, with PTX's fragment layouts.
MLXCEL_INLINE void mmaHalf(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

MLXCEL_INLINE void mmaBFloat(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/// mma.m16n8k32 of bytes: `start` plus the products. Those of `b` are signed.
template <bool SignedA>
MLXCEL_INLINE void mmaBytes(int (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1, int start) {
#define MLXCEL_MMA(type)                                                                           \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." type ".s8.s32 "                                     \
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%10,%10,%10};"                                  \
      : "=r"(sum[0]), "=r"(sum[1]), "=r"(sum[2]), "=r"(sum[3])                                     \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1), "r"(start))
  if constexpr (SignedA)
    MLXCEL_MMA("s8");
  else
    MLXCEL_MMA("u8");
#undef MLXCEL_MMA
}

/// The same over 16 bytes.
template <bool SignedA>
MLXCEL_INLINE void mmaBytes(int (&sum)[4], u32 a0, u32 a1, u32 b, int start) {
#define MLXCEL_MMA(type)                                                                           \
  asm("mma.sync.aligned.m16n8k16.row.col.s32." type ".s8.s32 "                                     \
      "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%7,%7,%7,%7};"                                               \
      : "=r"(sum[0]), "=r"(sum[1]), "=r"(sum[2]), "=r"(sum[3])                                     \
      : "r"(a0), "r"(a1), "r"(b), "r"(start))
  if constexpr (SignedA)
    MLXCEL_MMA("s8");
  else
    MLXCEL_MMA("u8");
#undef MLXCEL_MMA
}

/// ldmatrix.x4: lane l gives the shared address of row l % 8 of matrix l / 8.
template <bool Transposed = false>
MLXCEL_INLINE void loadMatrices(u32 (&fragments)[4], const void *row) {
  if constexpr (Transposed)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(fragments[0]), "=r"(fragments[1]), "=r"(fragments[2]), "=r"(fragments[3])
                 : "r"(sharedAddress(row))
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(fragments[0]), "=r"(fragments[1]), "=r"(fragments[2]), "=r"(fragments[3])
                 : "r"(sharedAddress(row))
                 : "memory");
}

} // namespace mlxcel::kernels

#endif
