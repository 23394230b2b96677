#include "runtime/text/SpecialTokens.h"
#include "runtime/text/TextStream.h"
#include "runtime/text/Utf8.h"
#include "tests/support/ExpectError.h"
#include "tests/text/ToyModel.h"

#include <gmock/gmock.h>

#include <map>
#include <thread>

namespace mlxcel::text {
namespace {

using testing::ElementsAre;
using Ids = std::vector<int32_t>;

TEST(Tokenizer, SplitsByItsOwnPattern) {
  ToyModel toy;
  for (auto [left, right] : {std::pair{"3", "4"}, {"1", "2"}, {"12", "3"}, {"4", "5"}, {"45", "6"}})
    toy.merge(left, right);
  EXPECT_EQ(cut(Tokenizer(toy.asFolder()), "1234567"), "12|34|5|6|7");
  EXPECT_EQ(cut(Tokenizer(toy.asGguf("gpt2", "dbrx")), "1234567"), "123|456|7");
  EXPECT_EQ(cut(Tokenizer(toy.asGguf("gpt2", "qwen2")), "1234567"), "1|2|3|4|5|6|7");
  toy.json["pre_tokenizer"] = R"({"type": "Sequence", "pretokenizers": [
    {"type": "Split", "pattern": {"Regex": "\\p{N}{1,3}"}, "behavior": "Isolated"},
    {"type": "ByteLevel", "use_regex": false}]})"_parsed;
  EXPECT_EQ(cut(Tokenizer(toy.asFolder()), "1234567"), "123|456|7");
}

TEST(Tokenizer, KnowsMistralsPatternAndTheDefaultOne) {
  ToyModel toy;
  for (auto [left, right] : {std::pair{"3", "4"}, {"1", "2"}, {"a", "B"}, {"B", "c"}, {" ", "("}})
    toy.merge(left, right);
  EXPECT_EQ(cut(Tokenizer(toy.asGguf("gpt2", "gpt-2")), "aBc (1234"), "aB|c| (|12|34");
  EXPECT_EQ(cut(Tokenizer(toy.asGguf("gpt2", "tekken")), "aBc (1234"), "a|Bc| (|1|2|3|4");
  EXPECT_EQ(cut(Tokenizer(toy.asGguf("gpt2", "gpt-4o")), "aBc (1234"), "a|Bc| (|12|3|4");
  EXPECT_EQ(cut(Tokenizer(toy.asGguf("gpt2", "default")), "aBc (1234"), "aB|c| |(|12|3|4");
}

TEST(Tokenizer, ReadsOllamasSpellings) {
  ToyModel llama;
  llama.add(" word");
  EXPECT_ERROR(Tokenizer(llama.asGguf("gpt2", "")), "is not supported");
  llama.add("<|start_header_id|>", ToyModel::Control);
  for (const char *name : {"", "default"})
    EXPECT_EQ(cut(Tokenizer(llama.asGguf("gpt2", name)), " word"), " word");

  ToyModel gemma(false);
  gemma.add("ab"); // It has the best score, and no merge makes it.
  gemma.add("a");
  gemma.merge("b", "c");
  const int32_t bos = gemma.add("<bos>", ToyModel::Control);
  const std::vector entries{
      samples::ggufInteger("tokenizer.ggml.bos_token_id", bos),
      samples::ggufEntry("tokenizer.ggml.add_bos_token", 7, samples::bytesOf(false))};
  EXPECT_EQ(cut(Tokenizer(gemma.asGguf("llama", "", entries)), "abc"), "ab|c");
  for (const char *model : {"llama", "gemma4"}) {
    const Tokenizer tokenizer(gemma.asGguf(model, "gemma4", entries));
    EXPECT_THAT(tokenizer.encodePrompt("abc"), ElementsAre(bos, gemma.add("a"), gemma.add("bc")));
  }
}

TEST(Tokenizer, CountsMarksAsLettersOnlyWhereTheModelDoes) {
  ToyModel toy;
  toy.merge("q", "\xCC");
  EXPECT_EQ(Tokenizer(toy.asGguf("gpt2", "qwen2")).encode("q\u0301").size(), 3);
  EXPECT_EQ(Tokenizer(toy.asGguf("gpt2", "qwen35")).encode("q\u0301").size(), 2);
}

TEST(Tokenizer, NormalizesOnlyWhenToldTo) {
  ToyModel toy;
  Tokenizer plain(toy.asFolder());
  EXPECT_NE(plain.encode("e\u0301"), plain.encode("\u00E9"));
  toy.json["normalizer"] = {{"type", "NFC"}};
  for (const Tokenizer &nfc : {Tokenizer(toy.asFolder()), Tokenizer(toy.asGguf("gpt2", "qwen2"))}) {
    EXPECT_EQ(nfc.decode(nfc.encode("cafe\u0301 \u1112\u1161\u11AB")), "caf\u00E9 \uD55C");
    EXPECT_EQ(nfc.decode(nfc.encode("\uB2E4\u11A7")), "\uB2E4\u11A7");
    EXPECT_EQ(nfc.decode(nfc.encode("q\u0307\u0323")), "q\u0323\u0307");
  }
}

TEST(Tokenizer, ReadsMergesInBothSpellings) {
  ToyModel toy;
  toy.merge(" ", "i");
  toy.merge(" i", "s");
  for (bool asPairs : {false, true})
    EXPECT_EQ(cut(Tokenizer(toy.asFolder(asPairs)), "it is"), "i|t| is");
}

TEST(Tokenizer, IgnoreMergesTakesAKnownWordWhole) {
  ToyModel toy;
  toy.add(" word");
  EXPECT_EQ(cut(Tokenizer(toy.asFolder()), " word"), " |w|o|r|d");
  EXPECT_EQ(cut(Tokenizer(toy.asGguf("gpt2", "llama-bpe")), " word"), " word");
  toy.json["model"]["ignore_merges"] = true;
  EXPECT_EQ(cut(Tokenizer(toy.asFolder()), " word"), " word");
}

TEST(Tokenizer, MatchesTheLongestAddedTokenSpecialOrNot) {
  ToyModel toy;
  for (const char *text : {"<think>", "  ", "   "})
    toy.add(text, ToyModel::UserDefined);
  EXPECT_EQ(cut(Tokenizer(toy.asFolder()), "<<think>     a"), "<|<think>|   |  |a");
  EXPECT_EQ(cut(Tokenizer(toy.asGguf("gpt2", "qwen2")), "<<think>     a"), "<|<think>|   |  |a");
}

TEST(Tokenizer, FallsBackToBytesAndMergesAcrossSpaces) {
  ToyModel toy(false);
  toy.merge("\n", "\n");
  toy.merge("▁", "b");
  toy.merge("a", "▁b");
  for (const Tokenizer &tokenizer : {Tokenizer(toy.asFolder()), Tokenizer(toy.asGguf("gemma4")),
                                     Tokenizer(toy.asGguf("llama"))}) {
    EXPECT_EQ(cut(tokenizer, "a b\n\n\né"), "a b|\n\n|\n|\xC3|\xA9");
    EXPECT_EQ(tokenizer.decode(tokenizer.encode(" a é")), " a é");
    for (size_t newlines = 1; newlines <= 40; ++newlines)
      EXPECT_EQ(tokenizer.encode(std::string(newlines, '\n'), false).size(), (newlines + 1) / 2);
  }
}

TEST(Tokenizer, MetaspaceAddsASpaceThatDecodingDrops) {
  ToyModel toy(false);
  toy.merge("▁", "a");
  toy.add("<s>", ToyModel::Control);
  toy.json["normalizer"] = nullptr;
  toy.json["decoder"] = toy.json["pre_tokenizer"] =
      R"({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"})"_parsed;
  Tokenizer tokenizer(toy.asFolder());
  EXPECT_EQ(cut(tokenizer, "a a<s>a"), " a| a|<s>|a");
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("a a")), "a a");
}

// The reference merges the best pair of the whole word, over and over.
TEST(Tokenizer, LongWordsMergeAsIfInOnePiece) {
  std::mt19937 random(1);
  for (int round = 0; round < 12; ++round) {
    std::vector<std::string> known{"a", "b"};
    std::vector<std::pair<std::string, std::string>> merges;
    while (merges.size() < 14) {
      std::pair pair{known[random() % known.size()], known[random() % known.size()]};
      if (std::ranges::count(merges, pair))
        continue;
      known.push_back(pair.first + pair.second);
      merges.push_back(pair);
    }
    if (round % 2) // A merge may then rank before those that make its halves.
      std::shuffle(merges.begin(), merges.end(), random);
    ToyModel toy;
    std::map<std::pair<int32_t, int32_t>, std::pair<size_t, int32_t>> ranks;
    for (const auto &[left, right] : merges)
      ranks.insert({{toy.add(left), toy.add(right)}, {ranks.size(), toy.merge(left, right)}});

    std::string word;
    while (word.size() < 700)
      word += known[random() % known.size()];
    Ids expected(word.begin(), word.end());
    while (true) {
      std::tuple<size_t, size_t, int32_t> best{SIZE_MAX, 0, 0};
      for (size_t i = 1; i < expected.size(); ++i)
        if (auto found = ranks.find({expected[i - 1], expected[i]}); found != ranks.end())
          best = std::min(best, {found->second.first, i, found->second.second});
      auto [rank, at, id] = best;
      if (rank == SIZE_MAX)
        break;
      expected[at - 1] = id;
      expected.erase(expected.begin() + static_cast<ptrdiff_t>(at));
    }
    EXPECT_EQ(Tokenizer(toy.asFolder()).encode(word), expected) << "round " << round;
  }
}

TEST(Tokenizer, ALastLetterCanChangeEveryTokenOfALongWord) {
  ToyModel toy(false);
  std::string word;
  auto letter = [](int i) {
    return fmt::format("{}{}{}", '\xE4', char(0xB8 + i / 64), char(0x80 + i % 64));
  };
  for (int i = 300; i > 0; --i) // Pairs form from the right.
    toy.merge(letter(i - 1), letter(i));
  for (int i = 0; i <= 300; ++i)
    word += letter(i);
  Tokenizer tokenizer(toy.asFolder());
  Ids ids = tokenizer.encode(word);
  EXPECT_EQ(ids.size(), 151);
  EXPECT_EQ(tokenizer.piece(ids[0]), letter(0));
}

TEST(Tokenizer, TakesLongRunsOnAWorkerThread) {
  constexpr size_t Length = 131072;
  for (bool byteLevel : {true, false}) {
    ToyModel toy(byteLevel);
    toy.merge("A", "A");
    toy.add("▁");
    Tokenizer tokenizer(byteLevel ? toy.asGguf("gpt2", "qwen35") : toy.asGguf("gemma4"));
    std::jthread([&] {
      EXPECT_EQ(tokenizer.encode(std::string(Length, 'A')).size(), Length / 2);
      for (std::string_view unit : {" ", "\n", "中", "\u0301"}) {
        std::string text;
        for (size_t i = 0; i < Length; ++i)
          text += unit;
        Ids ids = tokenizer.encode(text);
        EXPECT_TRUE(tokenizer.decode(ids) == text);
        EXPECT_EQ(ids.size(), text.size());
      }
    }).join();
  }
}

TEST(Tokenizer, KeepsBytesThatAreNotUtf8) {
  Tokenizer tokenizer(ToyModel().asFolder());
  EXPECT_THAT(tokenizer.encode("a\xFF\xE2\x82"
                               "b"),
              ElementsAre('a', 0xFF, 0xE2, 0x82, 'b'));
}

TEST(Tokenizer, APromptHasOneBos) {
  ToyModel toy;
  int32_t bos = toy.add("<s>", ToyModel::Control);
  Tokenizer tokenizer(
      toy.asGguf("gpt2", "llama-bpe", {samples::ggufInteger("tokenizer.ggml.bos_token_id", bos)}));
  EXPECT_THAT(tokenizer.encodePrompt("a"), ElementsAre(bos, 'a'));
  EXPECT_THAT(tokenizer.encodePrompt("<s>a"), ElementsAre(bos, 'a'));
  EXPECT_THAT(tokenizer.encode(MarkedText("<s>a")), ElementsAre(bos, 'a'));
  EXPECT_THAT(tokenizer.encode("a", false), ElementsAre('a'));
}

TEST(Tokenizer, NoMergeMakesAControlToken) {
  ToyModel toy(false);
  toy.add("<s>", ToyModel::Control);
  toy.merge("<", "s");
  toy.merge("<s", ">");
  for (const Tokenizer &tokenizer : {Tokenizer(toy.asFolder()), Tokenizer(toy.asGguf("llama"))})
    EXPECT_EQ(cut(tokenizer, tokenizer.encode(MarkedText("<s>", true))), "<s|>");
}

TEST(Tokenizer, EndsAReplyAtEndUnlessItHasChannels) {
  ToyModel toy;
  const int32_t end = toy.add("<|end|>", ToyModel::Control);
  const int32_t message = toy.add("<|message|>", ToyModel::Control);
  const Tokenizer plain(toy.asFolder());
  EXPECT_THAT(plain.eosIds(), ElementsAre(end));
  EXPECT_TRUE(plain.isHidden(end) && plain.isHidden(message));

  const int32_t call = toy.add("<|call|>", ToyModel::Control);
  const int32_t done = toy.add("<|return|>", ToyModel::Control);
  const Tokenizer harmony(toy.asFolder());
  EXPECT_THAT(harmony.eosIds(), ElementsAre(call, done));
  EXPECT_FALSE(harmony.isHidden(end) || harmony.isHidden(message));
}

TEST(Tokenizer, GoesOnPastAMessageToSelf) {
  ToyModel toy;
  const int32_t message = toy.add("<|message|>", ToyModel::Control);
  const int32_t next = toy.add("<|eom|>", ToyModel::Control);
  const int32_t done = toy.add("<|eot|>", ToyModel::Control);
  const Tokenizer tokenizer(toy.asFolder());
  EXPECT_THAT(tokenizer.eosIds(), ElementsAre(done));
  EXPECT_FALSE(tokenizer.isHidden(next) || tokenizer.isHidden(message));
}

TEST(Tokenizer, GivesPhi3sMarkersTheSpaceAfterThem) {
  ToyModel toy(false);
  const int32_t user = toy.add("<|user|>", ToyModel::Control), letter = toy.add("a");
  const auto phi3 = samples::ggufEntry("general.architecture", 8, samples::ggufString("phi3"));
  EXPECT_THAT(Tokenizer(toy.asGguf("llama", "", {phi3})).encode(MarkedText("<|user|>\na")),
              ElementsAre(user, letter));
  EXPECT_EQ(Tokenizer(toy.asGguf("llama")).encode(MarkedText("<|user|>\na")).size(), 3U);
}

TEST(Tokenizer, GathersEveryEosId) {
  ToyModel toy;
  int32_t eos = toy.add("<eos>", ToyModel::Control),
          turn = toy.add("<|im_end|>", ToyModel::Control);
  toy.write("config.json", R"({"eos_token_id": 1, "text_config": {"eos_token_id": [2, 1]}})");
  toy.write("generation_config.json", R"({"eos_token_id": [3]})");
  toy.write("tokenizer_config.json", R"({"eos_token": {"content": "<eos>"}})");
  EXPECT_THAT(Tokenizer(toy.asFolder()).eosIds(), ElementsAre(1, 2, 3, eos, turn));
  Tokenizer gguf(
      toy.asGguf("gpt2", "qwen2", {samples::ggufInteger("tokenizer.ggml.eos_token_id", eos)}));
  EXPECT_THAT(gguf.eosIds(), ElementsAre(eos, turn));
  Tokenizer listed(toy.asGguf(
      "gpt2", "qwen2",
      {samples::ggufArray("tokenizer.ggml.eos_token_ids", 5, 1, samples::bytesOf(eos))}));
  EXPECT_THAT(listed.eosIds(), ElementsAre(eos, turn));
}

TEST(SuppressedIds, AreReadFromEitherFormat) {
  using namespace samples;
  ToyModel toy;
  EXPECT_THAT(suppressedIds(toy.asFolder()), ElementsAre());
  toy.write("generation_config.json", R"({"suppress_tokens": [7, -1, 5]})");
  EXPECT_THAT(suppressedIds(toy.asFolder()), ElementsAre(7, 5));
  const std::string entry =
      ggufArray("tokenizer.ggml.suppress_tokens", 5, 2, bytesOf(-1) + bytesOf(9));
  EXPECT_THAT(suppressedIds(toy.asGguf("gpt2", "qwen2", {entry})), ElementsAre(9));
}

TEST(Tokenizer, NamesWhatItCannotDo) {
  ToyModel toy;
  EXPECT_ERROR(Tokenizer(toy.asGguf("gpt2", "novel")), "'novel' is not supported");
  toy.json["normalizer"] = {{"type", "Lowercase"}};
  EXPECT_ERROR(Tokenizer(toy.asFolder()), "tokenizer.json: the normalizer 'Lowercase'");
  toy.write("tokenizer.json", R"({"model": {"vocab": {"a": 99999999999}}})");
  EXPECT_ERROR(Tokenizer(Checkpoint(toy.folder.path())), "token id 99999999999");

  ToyModel bare;
  bare.write("config.json", R"({"eos_token_id": 1})");
  Tokenizer empty(Checkpoint(bare.folder.path()));
  EXPECT_THAT(empty.eosIds(), ElementsAre(1));
  EXPECT_ERROR(empty.encode("a"), "has no tokenizer");
}

TEST(TextStream, NeverSplitsACharacter) {
  Tokenizer tokenizer(ToyModel().asFolder());
  TextStream stream(tokenizer);
  for (int32_t byte : {0xF0, 0x9F, 0x98})
    EXPECT_EQ(stream.push(byte), "");
  EXPECT_EQ(stream.push(0x80), "😀");

  std::mt19937 random(1);
  const Ids bytes{'a', 0x80, 0x9F, 0xA0, 0xC0, 0xC3, 0xE0, 0xED, 0xF0, 0xF4, 0xFF};
  for (int round = 0; round < 2000; ++round) {
    Ids ids(1 + random() % 7);
    std::string text;
    for (int32_t &id : ids) {
      std::string more = stream.push(id = bytes[random() % bytes.size()]);
      ASSERT_EQ(validUtf8Prefix(more), more.size());
      text += more;
    }
    ASSERT_EQ(text + stream.finish(), tokenizer.decode(ids));
  }
}

TEST(TextStream, GivesNoTextForControlTokensOrUnknownIds) {
  ToyModel toy;
  int32_t control = toy.add("<|x|>", ToyModel::Control);
  int32_t markup = toy.add("<|channel>", ToyModel::Control);
  Tokenizer tokenizer(toy.asFolder());
  TextStream stream(tokenizer);
  EXPECT_EQ(stream.push(control) + stream.push(248257) + stream.push(-1), "");
  EXPECT_EQ(stream.push(markup), "<|channel>");
  TextStream named(tokenizer, {"<|x|>"});
  EXPECT_EQ(named.push('<'), "");
  EXPECT_EQ(named.push(control), "<");
  EXPECT_TRUE(named.stopped());
}

std::string untilStop(std::vector<std::string> strings, const std::vector<std::string> &pieces) {
  StopStrings stops(std::move(strings));
  std::string text;
  for (const std::string &piece : pieces)
    text += stops.push(piece);
  return text + stops.finish();
}

TEST(StopStrings, LeakNothingAndLoseNothing) {
  EXPECT_EQ(untilStop({"DEFG"}, {"xD", "EF", "G", "y"}), "x");
  EXPECT_EQ(untilStop({"\n"}, {"?\n"}), "?");
  EXPECT_EQ(untilStop({"abc", ""}, {"ab"}), "ab");
  EXPECT_EQ(untilStop({"aab"}, {"a", "a", "a", "b"}), "a");
  EXPECT_EQ(untilStop({"abcd", "bc"}, {"abcd"}), "a");
  EXPECT_EQ(untilStop({"abcd", "bc"}, {"a", "b", "c", "d"}), "a");
}

} // namespace
} // namespace mlxcel::text
