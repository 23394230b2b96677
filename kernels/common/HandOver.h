// How a GPU hands work to the CPU from inside a graph. Hand-overs are numbered from 1 and the flags
// only rise, so nothing is cleared and a replay needs no new arguments.
#pragma once

#include "kernels/common/Platform.h"

namespace mlxcel::kernels {

/// In pinned memory. Each word has one writer, and a cache line of its own.
struct HandOverFlags {
  alignas(128) u64 sent;     // By the GPU: this hand-over's inputs are in the host's arena.
  alignas(128) u64 answered; // By the CPU: so are its results.
  alignas(128) u64 gaveUp;   // By the GPU: not 0 once it has waited in vain.
};

/// In the GPU's memory. It is the `scratch` of a send and of a receive.
struct HandOverLink {
  HandOverFlags *flags; // Null when host nodes do the signalling.
  u64 count;
  u64 patience; // In nanoseconds. 0 once the GPU has given up.
};

} // namespace mlxcel::kernels
