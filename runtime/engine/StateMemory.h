#pragma once

#include "runtime/plan/Executor.h"

namespace mlxcel {

using Bytes = std::vector<std::byte>;

/// Moves a slot's state as bytes. *Positional* state (flat caches, the tokens) is valid for any
/// prefix. *Momentary* state (rings, conv history, recurrent state) describes one length only.
class StateMemory {
public:
  StateMemory(const Plan &plan, Executor &executor, int context);

  BufferRange slotOf(int buffer, int slot) const;

  uint64_t momentaryBytes() const;
  Bytes readMomentary(int slot);
  void writeMomentary(int slot, const Bytes &bytes);

  uint64_t positionalBytes(int length) const;
  /// An element for each buffer, so that any prefix can be written back.
  std::vector<Bytes> readPositional(int slot, int length);
  void writePositional(int slot, const std::vector<Bytes> &buffers, int length);
  void copyPositional(int to, int from, int length);

private:
  const Plan &plan;
  Executor &executor;
  int context;
  std::vector<int> momentary, positional;
};

} // namespace mlxcel
