// From a MODEL to an engine that is ready to run.
#pragma once

#include "runtime/bundle/ObtainPlan.h"
#include "runtime/engine/Scheduler.h"
#include "runtime/engine/drafting/DraftChoice.h"
#include "runtime/ranks/Meeting.h"
#include "runtime/text/ChatTemplate.h"

#include <memory>
#include <optional>

namespace mlxcel::text {
class ChatTemplate;
} // namespace mlxcel::text

namespace mlxcel::constraint {
class Compiler;
} // namespace mlxcel::constraint

namespace mlxcel {
class Device;
} // namespace mlxcel

namespace mlxcel::engine {

class Tower;

struct LoadOptions {
  std::string device = "auto"; // Or "cpu", "cuda", "cuda:N".
  int threads = 0;             // 0: as many as the process may use.
  std::optional<uint64_t> gpuMemory;
  std::optional<uint64_t> stateMemory; // For pages and snapshots. Default: what fits.
  std::optional<uint64_t> cacheRam;    // For earlier texts that the device has no room for.
  std::optional<int> context;          // Default: the model's own, cut to what fits.
  int slots = 1;                       // Sequences at once, up to `kernels::MaxStepRows`.
  bool addsSlots = false; // As many more as the memory, and a bundle's programs, allow.
  bool fuse = true;
  std::optional<bool> fuseRouting;
  std::string scheduleFor;
  std::string kvCache = "f16";
  /// With neither of these, as few as let the model fit on the GPU.
  std::optional<int> cpuExpertLayers, cpuDenseLayers;
  bool expertCache = false;         // If the experts do not fit.
  std::optional<int> cachedExperts; // Of each layer, whether the rest would fit or not.
  ranks::Meeting meeting;           // Of the GPUs that run the model together.
  bool trunkOnly = false;           // Skips the kernels on the CPU, for timing.
  DraftOptions draft;
  Path chatTemplateFile;
  Path mmproj; // In place of the one that was found with the model.
};

/// The device's, with the schedule and the routing that the options ask for.
Target targetFor(const Device &device, const LoadOptions &options);

/// For any rank but 0, in place of a `Model`: runs its share, until rank 0 ends.
void followRank0(const LocatedModel &located, const LoadOptions &options, int rank);

struct LoadPhase {
  std::string name;
  double seconds = 0;
};

/// A checkpoint, compiled and loaded on a device. Says which device and context it took.
class Model {
public:
  explicit Model(const LocatedModel &located, const LoadOptions &options = {});
  explicit Model(std::string_view model, const LoadOptions &options = {});
  ~Model();

  const std::string &name() const;
  const Checkpoint &checkpoint() const;
  /// The model's, then its drafter's if that is part of the plan.
  std::span<const Checkpoint *const> checkpoints() const;
  const CompileOptions &compileOptions() const;
  /// Nothing unless its plan is a bundle's.
  const std::optional<BundledSource> &bundledSource() const;
  const text::Tokenizer &tokenizer() const;
  const text::ChatTemplate &chatTemplate() const;
  const constraint::Compiler &grammars() const;
  Device &device();
  Engine &engine();
  Tower &tower();
  /// How long each part of loading took, in order.
  const std::vector<LoadPhase> &phases() const;

  /// A chat-completions body as the model's template writes it, and as the engine takes that, with
  /// its images. Those of a prompt that exceeds the context are not decoded, since it will be
  /// refused. Threads may call this at once.
  struct Chat;
  Chat readChat(const Json &request) const;
  /// Its prompt's tokens, for which no image is decoded.
  std::vector<int32_t> tokensOfChat(const Json &request) const;

  SchedulerOptions schedulerOptions(const PrefixCacheOptions &prefixes = {}) const;
  /// A scheduler over this model's engine and drafter. Only one may exist at a time.
  std::unique_ptr<Scheduler> makeScheduler(const PrefixCacheOptions &prefixes = {});

private:
  struct Parts;
  std::unique_ptr<Parts> parts;
};

struct Model::Chat {
  text::ChatPrompt written;
  Prompt prompt;
};

} // namespace mlxcel::engine
