#include "runtime/settings/OptionTable.h"
#include "runtime/engine/RequestSettings.h"
#include "tests/support/ExpectError.h"

#include <cmath>
#include <regex>
#include <set>
#include <sstream>

namespace mlxcel {
namespace {

using engine::Request;
using engine::Sampler;

std::set<std::string> words(const std::string &text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

std::set<std::string> runKeys() {
  std::set<std::string> keys;
  for (const Option &option : allOptions())
    if (option.also.isKey)
      keys.insert({option.key(), option.also.keyAlias});
  return keys;
}

TEST(OptionTable, TheManualNamesEveryFlagAndField) {
  const std::string flags = readFile("docs/cli.md"), fields = readFile("docs/server.md");
  for (const Option &option : allOptions()) {
    EXPECT_TRUE(option.help.empty() ||
                std::regex_search(flags, std::regex(option.label() + "[` ]")))
        << option.label();
    for (const std::string &field : option.also.fields)
      EXPECT_NE(fields.find('`' + field + '`'), fields.npos) << field;
  }
}

TEST(OptionTable, NoNameHasTwoRows) {
  std::set<std::string> keys, fields;
  for (const Option &option : allOptions()) {
    for (const std::string &key : {option.key(), option.also.keyAlias})
      EXPECT_TRUE(key.empty() || keys.insert(key).second) << key;
    for (const std::string &field : option.also.fields)
      EXPECT_TRUE(fields.insert(field).second) << field;
  }
}

TEST(OptionTable, KeepsTheKeysOfTheFirstRelease) {
  EXPECT_THAT(runKeys(), testing::IsSupersetOf(words(R"(
      device threads context json profile routing no_fuse schedule_for n max_tokens temp top_k top_p
      min_p repetition_penalty presence_penalty frequency_penalty seed stop system
      chat_template_kwargs chat_template_file no_chat_template ignore_eos draft_kind prompt_lookup
      draft_model draft_max no_draft_adaptive cpu_moe n_cpu_moe gpu_memory prompt_tokens runs batch
      host port api_key cors_origin parallel cache_ram)")));
}

TEST(OptionTable, EachFieldReachesItsOwnPartOfARequest) {
  const auto partsOf = [](const Request &request) {
    std::map<std::string, double> parts = {{"max_tokens", request.maxTokens},
                                           {"min_tokens", request.minTokens},
                                           {"reasoning_budget", request.reasoningBudget},
                                           {"stop", request.stops.size()},
                                           {"ignore_eos", request.ignoreEos}};
    Sampler::forEachSetting(request.sampler,
                            [&](const char *key, auto value) { parts[key] = double(value); });
    return parts;
  };
  for (const Option &option : allOptions()) {
    if (option.also.fields.empty())
      continue;
    auto expected = partsOf({});
    ASSERT_TRUE(expected.contains(option.key())) << option.key();
    const bool isNumber = option.type == Option::Number;
    expected[option.key()] = isNumber ? 0.5 : 1;
    Request request;
    const char *value = option.type == Option::Switch ? "true" : isNumber ? "0.5" : "1";
    applySettings(request, {{option.key(), {value}}});
    EXPECT_EQ(partsOf(request), expected);
  }
}

TEST(OptionTable, AFlagTakesItsRangeToTheEdge) {
  const std::tuple<const char *, const char *, const char *> cases[] = {
      {"temp", "0 2147483647 1e-50", "-0.1 2147483648 inf nan 1x"},
      {"top_k", "0 2147483647", "-1 2147483648 1.0 1e1"},
      {"top_p", "0 1", "-1e-9 1.01"},
      {"repetition_penalty", "0.01 1e9", "0 0.009"},
      {"presence_penalty", "-100 100", "-100.1 100.1"},
      {"seed", "0 9223372036854775807", "-1 9223372036854775808"},
      {"kv_memory", "0 512M 1.5GB 8GiB", "-1 G 3X 2e18"}};
  for (const auto &[key, taken, refused] : cases) {
    for (const std::string &value : words(taken))
      EXPECT_EQ(optionWithKey(key).refuse(value), std::nullopt) << key << ' ' << value;
    for (const std::string &value : words(refused))
      EXPECT_NE(optionWithKey(key).refuse(value), std::nullopt) << key << ' ' << value;
  }
}

TEST(OptionTable, TheSamplerIsCheckedAgainstIt) {
  Sampler{.repetitionPenalty = 1e-3F, .presencePenalty = -1e3F, .seed = ~uint64_t{0}}.check(1);
  EXPECT_ERROR(Sampler{.temperature = -1}.check(1), "temperature: expected 0 or more, found -1");
  EXPECT_ERROR(Sampler{.minP = 2}.check(1), "min_p: expected 0 to 1, found 2");
  EXPECT_ERROR(Sampler{.repetitionPenalty = 0}.check(1),
               "repetition_penalty: expected more than 0");
  EXPECT_ERROR(Sampler{.frequencyPenalty = NAN}.check(1), "expected a finite number");
}

} // namespace
} // namespace mlxcel
