// The compiler's stages, put together.
#pragma once

#include "ir/Module.h"
#include "runtime/bundle/CompileCache.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Json.h"

#include <functional>

namespace mlxcel {

/// What is being compiled: checkpoints, or IR and the checkpoints that it names.
class CompilerInput {
public:
  CompilerInput(const std::vector<std::string> &checkpointPaths, std::string drafter,
                Vision vision = Vision::None);
  /// `model` stands in for the path that the IR gives the model's checkpoint.
  explicit CompilerInput(const Path &irFile, const Path &model = {});

  std::span<const Checkpoint *const> checkpoints() const { return pointers; }
  /// A fresh copy each time, since passes change it.
  IrModule ir() const;

private:
  void open(const std::vector<std::string> &paths);

  std::vector<std::unique_ptr<Checkpoint>> opened;
  std::vector<const Checkpoint *> pointers;
  std::string drafter;
  Vision vision = Vision::None;
  std::string irName, irText;
};

struct Observation {
  /// Gets the IR after each pass, the last again as final.mlir, and a listing of each program.
  Path dumpFolder;
  /// Text to show in final.mlir, by kernel.
  std::map<std::string, std::string> figures;
  /// Gets what fusion decided, as text.
  std::function<void(std::string_view text)> explain;
  /// Gets what driver/Description.h says.
  std::function<void(const Json &)> describe;
  /// Gets the IR that code generation reads.
  std::string *finalIr = nullptr;
  std::function<void(size_t done, size_t total)> onCompiled; // As in `ToolchainOptions`.
};

/// As far as source.
Plan planModel(const CompilerInput &input, const CompileOptions &options, const TunedTiles &tiles,
               const Observation &observation = {});

/// As far as binaries, whose source and listings go to the dump's `kernels` folder.
StoredPlan compileModel(const CompilerInput &input, const CompileOptions &options,
                        const TunedTiles &tiles, const Observation &observation = {},
                        const Path &spillFolder = {});

} // namespace mlxcel
