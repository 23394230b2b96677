// Checkpoints that each format's makers wrote, against transformers on the weights as their own
// library reads them. tests/makers/make.py makes both.
#include "models/Registry.h"
#include "runtime/support/Statistics.h"
#include "tests/backend/Rig.h"

#include <nlohmann/json.hpp>

using namespace mlxcel;
using namespace mlxcel::reference;

namespace {

constexpr const char *Data = "tests/makers/data";

std::vector<std::string> caseNames() {
  std::vector<std::string> names;
  std::error_code ignored; // GoogleTest fails a suite that has no cases.
  for (const Path &folder : std::filesystem::directory_iterator(Data, ignored))
    names.push_back(folder.filename());
  std::ranges::sort(names);
  return names;
}

class Makers : public testing::TestWithParam<std::string> {
protected:
  Makers() {
    const Json json = readJsonFile(folder / "expected.json");
    tokens = json.at("tokens").get<std::vector<int>>();
    for (const Json &row : json.at("logits"))
      expected.append(row.get<std::vector<double>>());
  }

  Graph graph() const {
    Graph made;
    const Path gguf = folder / "model.gguf";
    made.checkpoints.push_back(std::make_unique<Checkpoint>(exists(gguf) ? gguf : folder));
    made.module = buildModel(std::array<const Checkpoint *, 1>{made.checkpoints[0].get()}, "");
    return made;
  }

  Table lastRows(const Table &logits) const {
    return logits.rowsFrom(logits.rows() - expected.rows(), expected.rows());
  }

  const Path folder = Path(Data) / GetParam();
  std::vector<int> tokens;
  Table expected; // At the last few positions.
};

TEST_P(Makers, AreReadExactly) {
  testing::internal::CaptureStderr();
  Graph made = graph();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), ""); // No tensor is left unread.
  Evaluator evaluator(std::move(made.module), {made.checkpoints[0].get()});
  EXPECT_TRUE(isClose(lastRows(evaluator.run(rowsOf(tokens))), expected, 2e-5));
}

TEST_P(Makers, RunOnTheDevice) {
  if (isSparing() && GetParam() != "modelopt_experts" && GetParam() != "gptq_act_order")
    GTEST_SKIP() << "MLXCEL_TEST_THOROUGH=1 runs it on the emulator";
  Rig rig(graph());
  const auto expectClose = [&](const Table &logits) {
    EXPECT_LE(median(rowErrors(logits, expected)), 4 * Int8Rounding);
    EXPECT_TRUE(isClose(logits, expected, 12 * Int8Rounding));
  };
  expectClose(lastRows(rig.run(Mode::Score, rowsOf(tokens))));

  const std::span<const int> last = std::span(tokens).last(expected.rows());
  const auto decode = [&](size_t rows) {
    Sequence sequence;
    rig.prefill(sequence, std::span(tokens).first(tokens.size() - last.size()));
    Table logits;
    for (size_t first = 0; first < last.size(); first += rows) {
      const Table step = rig.decode(sequence, last.subspan(first, rows));
      for (size_t row = 0; row < rows; ++row)
        logits.append(step[int64_t(row)]);
    }
    return logits;
  };
  const Table alone = decode(1);
  expectClose(alone);
  for (const size_t rows : {2, 4, 8})
    EXPECT_TRUE(isIdentical(decode(rows), alone)) << rows << " rows";
}

INSTANTIATE_TEST_SUITE_P(, Makers, testing::ValuesIn(caseNames()),
                         [](const auto &info) { return info.param; });

} // namespace
