// How a program without the compiler in it has mlxcel-compile do the work.
#pragma once

#include "runtime/bundle/CompileCache.h"

namespace mlxcel {

struct CompileJob {
  std::vector<std::string> checkpoints; // Paths.
  CompileOptions options;
  TunedTiles tiles;
  /// If set, gets the last pass's IR with `figures` beside the kernels they name, and the source.
  std::string dumpFolder;
  std::map<std::string, std::string> figures;
  std::string irFile;     // If set, it is compiled in place of the model's own IR.
  bool describes = false; // Then it leaves `JobDescriptionFile` in place of the plan.
};

/// A job is handed over in a folder, as `mlxcel-compile --job FOLDER`. The compiler leaves the plan
/// there, and any binaries that the cache could not take.
constexpr const char *JobPlanFile = "plan";
/// The kernels' IR and source, and the ops that they came from: see driver/Description.h.
constexpr const char *JobDescriptionFile = "description.json";
CompileJob readJob(const Path &folder);

/// mlxcel-compile beside the running program, in `../../bin` as in a build tree, or on the PATH.
std::optional<Path> findCompiler();
/// The same for any of our programs.
std::optional<Path> findOwnProgram(const char *name);

/// Runs the compiler and passes on its notes. Its error becomes an `Error`.
void runJob(const CompileJob &job, const Path &folder);

/// On a terminal, a bar of the kernels that have been compiled.
class CompileProgress {
public:
  void operator()(size_t done, size_t total);

private:
  std::shared_ptr<class Progress> bar;
};

/// For the compiler, so that `runJob` shows that bar.
void reportJobProgress(size_t done, size_t total);

} // namespace mlxcel
