// Keeps the busiest experts on the GPU, as runtime/plan/Placement.h describes.
//
// The tables are in the host's memory, and the copies have a stream of their own. So no step waits
// for either. A swap takes a few steps, during which the CPU runs both of its experts:
//
//   evicted  --  the steps that were queued have ended  -->  copying  --  done  -->  admitted
#pragma once

#include "runtime/cuda/ExpertTable.h"
#include "runtime/cuda/Handles.h"

#include <deque>

namespace mlxcel::cuda {

class Launcher;

class ExpertCache {
public:
  ExpertCache(const Plan &plan, const Program &admit);

  ExpertTable &table(int buffer) { return layers.at(buffer).table; }
  std::byte *deviceTable(int buffer) const { return layers.at(buffer).entries.deviceData(); }
  /// Whether an expert of the host's weight is on the GPU.
  bool holds(int weight, int expert) const;
  ExpertLookups lookups() const;

  /// Gives every place an expert, and waits.
  void fill(const Launcher &launcher);
  /// Moves the swaps on, and begins new ones. Call it when a step has been queued on `steps`.
  void adapt(const Launcher &launcher, CUstream steps);
  /// A piece that is queued fetches only the experts that the tables lack now.
  void evictNothingDuring(CUstream steps);
  void drain() const { copies.drain(); }

private:
  struct Layer {
    explicit Layer(int experts);

    PinnedMemory entries;
    ExpertTable table;
    std::vector<Launch> fetches;
  };

  /// At most one of each layer.
  struct Swaps {
    std::vector<std::pair<Layer *, ExpertTable::Swap>> each;
    Owned<CUevent> awaited = makeEvent();
  };

  void copy(const Layer &layer, ExpertTable::Swap swap, const Launcher &launcher) const;

  const Plan &plan;
  std::map<int, Layer> layers;           // By their table's buffer.
  std::map<int, const Layer *> byWeight; // By the host's buffers.
  std::deque<Swaps> evicted, copying;
  Owned<CUevent> pieceEnded = makeEvent();
  Stream copies;
};

} // namespace mlxcel::cuda
