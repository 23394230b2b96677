#pragma once

#include "runtime/engine/vision/TowerSource.h"
#include "runtime/plan/Executor.h"

namespace mlxcel::engine {

/// Runs a vision tower, as runtime/plan/Vision.h describes. It is loaded when a picture first needs
/// it, and again for one with more patches than it has room for.
class Tower {
public:
  /// Both must outlive it.
  Tower(Device &device, TowerSource &source) : device(device), files(source) {}

  /// A row for each block.
  std::vector<float> encode(const image::Image &picture);

  TowerSource &source() { return files; }
  /// Once a picture has been encoded.
  Executor &executor() { return *backEnd; }

private:
  void load(int patches);
  template <typename T>
  void give(const char *buffer, const std::vector<T> &values, size_t firstRow = 0);

  Device &device;
  TowerSource &files;
  const Checkpoint *checkpoint = nullptr;
  const Plan *plan = nullptr;
  std::unique_ptr<Executor> backEnd;
};

} // namespace mlxcel::engine
