// mlxcel-fuzz TARGET CORPUS [LIBFUZZER_FLAG...]: fills CORPUS with the target's seeds and fuzzes
// it. A file in place of CORPUS is run once.
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "runtime/support/Log.h"
#include "tests/fuzz/Targets.h"

#include <cstdlib>

using namespace mlxcel;

static const FuzzTarget *chosen = nullptr;

extern "C" int LLVMFuzzerInitialize(int *count, char ***arguments) {
  char **&words = *arguments;
  for (const FuzzTarget &target : fuzzTargets())
    if (*count > 2 && target.name == words[1])
      chosen = &target;
  if (!chosen) {
    note("usage: mlxcel-fuzz TARGET CORPUS [LIBFUZZER_FLAG...], where TARGET is one of");
    for (const FuzzTarget &target : fuzzTargets())
      note("  {}", target.name);
    std::exit(2);
  }
  if (int number = 0; !std::filesystem::is_regular_file(words[2]))
    for (const std::string &seed : chosen->seeds())
      publishFile(Path(words[2]) / fmt::format("seed-{}", number++), seed);
  words[1] = words[0];
  ++words;
  --*count;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char *bytes, size_t size) {
  try {
    chosen->run({bytes, size});
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): refusing the input is a right answer.
  }
  return 0;
}
