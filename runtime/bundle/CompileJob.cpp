#include "runtime/bundle/CompileJob.h"

#include "runtime/bundle/Archive.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/support/Process.h"
#include "runtime/support/Progress.h"

#include <sstream>

namespace mlxcel {

namespace {

constexpr const char *JobFile = "job";
constexpr const char *CompilerName = "mlxcel-compile";
constexpr std::string_view ErrorPrefix = "error: ", ProgressWord = "compiled:";

ProcessResult runShowingProgress(const std::vector<std::string> &command) {
  CompileProgress progress;
  return runProcess(command, [&](std::string_view line) {
    std::istringstream words{std::string(line)};
    std::string first;
    size_t done = 0, total = 0;
    const bool isReport = words >> first >> done >> total && first == ProgressWord;
    if (isReport)
      progress(done, total);
    return isReport;
  });
}

} // namespace

void CompileProgress::operator()(size_t done, size_t total) {
  if (!bar)
    bar = std::make_shared<Progress>(total, "kernels");
  bar->update(done);
  if (done == total)
    bar.reset();
}

void reportJobProgress(size_t done, size_t total) { note("{} {} {}", ProgressWord, done, total); }

CompileJob readJob(const Path &folder) {
  try {
    return unarchive<CompileJob>("job", readFile(folder / JobFile));
  } catch (const Error &error) {
    fail("{} cannot read the job that it was given: {}", CompilerName, error.what());
  }
}

std::optional<Path> findOwnProgram(const char *name) {
  // From bin/, from lib/ and from a build's tests/bin/.
  const Path here = runtimePath().parent_path(), above = here.parent_path();
  for (const Path &folder : {here, above / "bin", above.parent_path() / "bin"})
    if (std::optional<Path> program = findProgram((folder / name).string()))
      return program;
  return findProgram(name);
}

std::optional<Path> findCompiler() { return findOwnProgram(CompilerName); }

void runJob(const CompileJob &job, const Path &folder) {
  const std::optional<Path> compiler = findCompiler();
  if (!compiler)
    fail("{} is neither beside {} nor on the PATH", CompilerName, runtimePath().string());
  publishFile(folder / JobFile, archive("job", job));
  auto [status, output] = runShowingProgress({*compiler, "--job", folder});
  while (output.ends_with('\n'))
    output.pop_back();

  // Its notes come first, and its one error last.
  const size_t error = status ? ('\n' + output).find('\n' + std::string(ErrorPrefix)) : output.npos;
  if (error != 0 && !output.empty())
    logLine(output.substr(0, error - 1));
  if (error != output.npos)
    fail("{}", output.substr(error + ErrorPrefix.size()));
  if (status)
    fail("{} ended with status {}", compiler->string(), status);
}

} // namespace mlxcel
