// Several GPUs run one model, each with a process and a plan of its own. Only rank 0 has an engine:
// the others follow its executor's calls.
#pragma once

#include "runtime/plan/CompileOptions.h"
#include "runtime/plan/Executor.h"
#include "runtime/ranks/Meeting.h"
#include "runtime/support/File.h"

namespace mlxcel::ranks {

/// What one rank has of its own.
struct Post {
  int rank = 0;
  std::vector<std::string> checkpoints;
  std::string bundle;
  int gpu = 0, threads = 0;
  std::optional<uint64_t> gpuMemory;
};

/// Rank 0's GPU, which speaks for them all. It loads a plan that is not split by itself.
class Leader : public Device {
public:
  /// The others obtain their plans for these options, while the caller obtains rank 0's.
  virtual void prepare(const CompileOptions &options, int neededRows) = 0;
};

/// Waits for the others or, if the meeting has no address, starts them on the next GPUs.
std::unique_ptr<Leader> lead(const Meeting &meeting, const Post &post);

// Each returns when rank 0 ends.
void follow(const Meeting &meeting, const Post &post);
/// For the process that `lead` has started.
void followParent();

} // namespace mlxcel::ranks
