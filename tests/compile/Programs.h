// Runs the programs as a user does, on a tiny Llama and with a cache of the test's own.
#pragma once

#include "runtime/bundle/CompileJob.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/support/Process.h"
#include "tests/reference/Synthetic.h"
#include "tests/support/ScopedEnvironment.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

namespace mlxcel {

namespace fs = std::filesystem;
using testing::HasSubstr;
using Words = std::vector<std::string>;

inline Words operator+(Words words, const Words &more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

inline bool hasNvrtc() {
  return std::ranges::any_of(cudaLibraries(),
                             [](auto &one) { return one.name == "NVRTC" && one.found; });
}

struct Outcome {
  int status;
  std::string output, notes;

  Json json() const {
    EXPECT_EQ(status, 0) << notes;
    return parseJson(output, "the output");
  }

  /// Status 1 and one message, whose text has `cause`.
  void expectError(const std::string &cause) const {
    EXPECT_EQ(status, 1) << notes;
    const size_t start = notes.find("error: ");
    ASSERT_NE(start, notes.npos) << notes;
    EXPECT_EQ(notes.find('\n', start), notes.size() - 1) << notes;
    EXPECT_THAT(notes.substr(start), HasSubstr(cause));
  }
};

class Programs : public testing::Test {
protected:
  /// Each test starts with a copy of the kernels that the first one compiled.
  Programs() {
    static const TemporaryFolder warm;
    fs::copy(llama().writeFolder()->path(), model);
    environment.set("MLXCEL_CUDA_LIBRARY", std::nullopt);
    if (fs::is_empty(warm.path())) {
      environment.set("MLXCEL_CACHE_DIR", warm.path());
      compile({model, "--target", "cpu"}).json();
      fs::remove_all(bundle);
    }
    fs::copy(warm.path(), cache, fs::copy_options::recursive);
    environment.set("MLXCEL_CACHE_DIR", cache);
  }

  static reference::Synthetic llama() { return reference::loadTwin("llama").checkpoint; }

  /// `before` is shell text, for what a user's shell may have set up.
  Outcome launch(const Words &command, const std::string &before = "") const {
    const TemporaryFolder scratch;
    const Path notes = scratch.path() / "notes";
    const ProcessResult result =
        runProcess(Words{"sh", "-c", before + "exec \"$@\" 2>\"$0\"", notes} + command);
    return {result.status, result.output, readFile(notes)};
  }

  Outcome compile(const Words &arguments) const {
    return launch(Words{programs / "mlxcel-compile", "--json", "-o", bundle} + arguments);
  }

  Words runCommand(const std::string &command, const Path &from) const {
    return {programs / "mlxcel-run",
            command,
            "-m",
            from,
            "--device",
            device,
            "--threads",
            "1",
            "--json"};
  }

  Outcome run(const std::string &command, const Path &from, const Words &flags = {}) const {
    return launch(runCommand(command, from) + flags);
  }

  /// Through prefill, then decode.
  Outcome score(const Path &from, const Words &flags = {}) const {
    return run("score", from, scoring + flags);
  }
  Json logprobs(const Path &from, const Words &flags = {}) const {
    return score(from, flags).json()["logprobs"];
  }

  /// False in a build without CUDA.
  bool useEmulator() {
    const Path library = programs / "../lib/libmlxcel-emulator.so";
    environment.set("MLXCEL_CUDA_LIBRARY", library);
    device = "cuda";
    static const TemporaryFolder shared;
    environment.set("MLXCEL_CACHE_DIR", shared.path());
    return fs::exists(library);
  }

  TemporaryFolder folder;
  ScopedEnvironment environment;
  const Path root = folder.path() / "a folder's nämé";
  const bool made = fs::create_directory(root);
  const Path model = root / "tiny", bundle = root / "tiny.mlxcel", cache = root / "cache";
  const Words scoring = {"--token-ids", "5,9,2,30,11,7", "--decode-after", "3", "-c", "64"};
  Path programs = findCompiler().value().parent_path();
  std::string device = "cpu";
};

} // namespace mlxcel
