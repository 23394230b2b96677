#include "runtime/cuda/Releases.h"

#include "runtime/cuda/Driver.h"
#include "runtime/support/Error.h"

#include <algorithm>

namespace mlxcel::cuda {
namespace {

constexpr int NewestRelease = std::max(13, CUDA_VERSION / 1000);

int newestRunnableRelease() try {
  int version = 0;
  driver().cuDriverGetVersion(&version);
  return std::clamp(version / 1000, OldestRelease, NewestRelease);
} catch (const Error &) {
  return NewestRelease; // There is no driver to suit.
}

} // namespace

WantedLibrary toolkitLibrary(std::string_view stem, std::string_view purpose) {
  const int newest = newestRunnableRelease();
  WantedLibrary wanted{
      .advice = fmt::format("{}. Install the CUDA {} toolkit (CUDA_HOME names one) or, with the "
                            "wheel, run pip install 'mlxcel[{}]'; --device cpu does without",
                            purpose, newest, newest == OldestRelease ? "cuda12" : "cuda")};
  for (int release = newest; release >= OldestRelease; --release)
    wanted.files.push_back(fmt::format("{}.so.{}", stem, release));
  return wanted;
}

WantedLibrary toolkitCompiler(std::string_view stem, std::string_view purpose) {
  WantedLibrary wanted = toolkitLibrary(stem, purpose);
  for (int release = newestRunnableRelease() + 1; release <= NewestRelease; ++release)
    wanted.files.push_back(fmt::format("{}.so.{}", stem, release));
  return wanted;
}

} // namespace mlxcel::cuda
