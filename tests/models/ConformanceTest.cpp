// The conformance cases through the evaluator, which tells a model's bug from a back end's.
// MLXCEL_MODEL_CASES names the `models` folder that `check --unpack` writes.
#include "runtime/support/Environment.h"
#include "tests/models/Harness.h"

#include <nlohmann/json.hpp>

using namespace mlxcel;
using namespace mlxcel::reference;

/// The float32 values with which a .npy file ends.
static Table readLogits(const Path &path, int64_t rows, int64_t width) {
  const std::string bytes = readFile(path);
  const auto *end = reinterpret_cast<const float *>(bytes.data() + bytes.size());
  Table table(rows, width);
  std::copy(end - rows * width, end, table.values.begin());
  return table;
}

TEST(Conformance, EveryFamilyAndFormatIsExact) {
  const std::string folder = environmentText("MLXCEL_MODEL_CASES");
  if (folder.empty())
    GTEST_SKIP() << "MLXCEL_MODEL_CASES is not set";
  for (const Path &model : std::filesystem::directory_iterator(folder)) {
    for (const Json &each : readJsonFile(model / "cases.json")) {
      const Checkpoint checkpoint(model / each["checkpoint"].get<std::string>());
      const Table got =
          evaluatorOf({&checkpoint}).run(rowsOf(each["tokens"].get<std::vector<int>>()));
      const Table expected =
          readLogits(model / each["expected"].get<std::string>(), got.rows(), got.width);
      EXPECT_LT(worstError(got, expected), 1e-4) << checkpoint.path();
    }
  }
}
