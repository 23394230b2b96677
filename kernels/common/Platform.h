// Kernel headers are compiled by NVRTC, by the system's C++ compiler and into the runtime. They
// include no standard header, which NVRTC lacks and which would slow every compile.
#pragma once

#ifdef __CUDACC__
#define MLXCEL_INLINE __device__ __forceinline__
#else
#define MLXCEL_INLINE inline __attribute__((always_inline))
#endif

namespace mlxcel::kernels {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

} // namespace mlxcel::kernels
