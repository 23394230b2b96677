// Adjacent values that move in one load or store.
#pragma once

#include "kernels/common/Platform.h"

namespace mlxcel::kernels {

template <typename T, int Count>
struct alignas(Count * sizeof(T)) Vector {
  T at[Count];
};

template <int Count, typename T>
MLXCEL_INLINE Vector<T, Count> loadVector(const T *from) {
  return *reinterpret_cast<const Vector<T, Count> *>(from);
}

template <int Count, typename T>
MLXCEL_INLINE void storeVector(T *to, const Vector<T, Count> &vector) {
  *reinterpret_cast<Vector<T, Count> *>(to) = vector;
}

} // namespace mlxcel::kernels
