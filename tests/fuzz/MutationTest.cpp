#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "tests/fuzz/Targets.h"

#include <gtest/gtest.h>

#include <random>

namespace mlxcel {
namespace {

class Parser : public testing::TestWithParam<FuzzTarget> {
protected:
  /// Any exception but `Error` fails the test.
  static bool accepts(const std::string &input) {
    try {
      GetParam().run(input);
      return true;
    } catch (const Error &) {
      return false;
    }
  }
};

std::string mutate(std::string bytes, std::mt19937 &random) {
  const auto anywhere = [&] { return random() % bytes.size(); };
  if (random() % 5 == 0)
    return bytes.substr(0, anywhere());
  for (unsigned edits = 1 + random() % 3; edits > 0; --edits) {
    const char choices[] = {0, -1, 127, '9', '-', bytes[anywhere()], static_cast<char>(random())};
    const char byte = choices[random() % std::size(choices)];
    bytes[anywhere()] = byte;
  }
  return bytes;
}

TEST_P(Parser, ReadsItsSeeds) {
  for (const std::string &seed : GetParam().seeds())
    GetParam().run(seed);
}

TEST_P(Parser, ReadsOrRefusesCutsAndChangedBytes) {
  std::mt19937 random(1);
  for (const std::string &seed : GetParam().seeds()) {
    int accepted = 0;
    for (int trial = 0; trial < 500; ++trial)
      EXPECT_NO_THROW(accepted += accepts(mutate(seed, random))) << "trial " << trial;
    EXPECT_GT(accepted, 0) << "no change reaches past the parser's first checks";
  }
}

/// Inputs that are hard on a parser, such as those that libFuzzer finds, are hostile/TARGET-WHAT.
TEST_P(Parser, SurvivesHostileInputs) {
  for (const auto &file : std::filesystem::directory_iterator("tests/fuzz/hostile"))
    if (file.path().filename().native().starts_with(GetParam().name))
      EXPECT_NO_THROW(accepts(readFile(file))) << file;
}

INSTANTIATE_TEST_SUITE_P(All, Parser, testing::ValuesIn(fuzzTargets().begin(), fuzzTargets().end()),
                         [](const auto &info) { return std::string(info.param.name); });

} // namespace
} // namespace mlxcel
