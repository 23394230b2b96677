// The drafters' entries keep the conventions of runtime/plan/Drafting.h.
#include "catalog/Drafters.h"
#include "runtime/plan/Drafting.h"
#include "tests/models/Harness.h"
#include "tests/reference/DraftRound.h"

using namespace mlxcel;
using namespace mlxcel::reference;
using testing::HasSubstr;

namespace {

constexpr int Anchor = 12;

std::span<const int> text() {
  static const std::vector<int> Tokens = loadTwin("llama").tokens;
  return Tokens;
}

/// Runs the model up to the anchor, and hands the drafter its hidden states.
void runTarget(Evaluator &evaluator) {
  evaluator.run(rowsOf(text().first(Anchor)));
  evaluator.exchange[DraftInputBuffer] = evaluator.exchange.at(HiddenBuffer);
}

Table lastRow(const Table &table) { return table.rowsFrom(table.rows() - 1, 1); }

/// The logits of a chained drafter's first two drafts.
Table chain(const std::vector<const Checkpoint *> &checkpoints, bool throughContext) {
  Evaluator evaluator = evaluatorOf(checkpoints, "mtp");
  EXPECT_EQ(evaluator.property(DraftStyleProperty), int(DraftStyle::Chained));
  runTarget(evaluator);
  evaluator.run(rowsOf(text().subspan(1, Anchor - 1)),
                throughContext ? DraftContextEntry : DraftEntry);
  evaluator.exchange[DraftInputBuffer] = lastRow(evaluator.exchange.at(HiddenBuffer));
  Table logits = evaluator.run(rowsOf(text().subspan(Anchor, 1), Anchor - 1), DraftEntry);
  evaluator.exchange[DraftInputBuffer] = evaluator.exchange.at(DraftOutputBuffer);
  logits.append(evaluator.run(rowsOf(text().subspan(Anchor + 1, 1), Anchor), DraftEntry)[0]);
  return logits;
}

TEST(Mtp, DraftsAlikeFromEveryFormatAndEitherEntry) {
  for (const char *name : {"qwen3_5", "qwen3_5_moe"}) {
    const Synthetic model = loadTwin(name).checkpoint;
    const auto folder = model.writeFolder();
    const Table expected = chain({folder.get()}, false);
    EXPECT_EQ(chain({folder.get()}, true), expected);
    EXPECT_LT(worstError(chain({qwen35AsMlx(model).writeFolder().get()}, true), expected), Exact);
    EXPECT_LT(worstError(chain({qwen35AsGguf(model).writeGguf().get()}, true), expected), Exact);

    EXPECT_EQ(chain({Synthetic(model).unstackExperts().writeFolder().get()}, true), expected);

    Synthetic headOnly = qwen35AsGguf(model);
    std::erase_if(headOnly.tensors, [](auto &each) { return !each.first.starts_with("mtp"); });
    EXPECT_LT(worstError(chain({folder.get(), headOnly.writeGguf().get()}, true), expected), Exact);
  }
}

TEST(Mtp, IsFoundOrKnownToBeAbsent) {
  const Twin twin = loadTwin("qwen3_5");
  Synthetic folder = twin.checkpoint, gguf = qwen35AsGguf(folder);
  EXPECT_EQ(findMtpHead(*folder.writeFolder()), MtpHead::Present);
  EXPECT_EQ(findMtpHead(*gguf.writeGguf()), MtpHead::Present);

  Synthetic ollamas = gguf;
  ollamas.tensors.at("mtp.fc.weight").ggufName.clear();
  EXPECT_EQ(findMtpHead(*ollamas.writeGguf()), MtpHead::Absent);

  for (Synthetic *model : {&folder, &gguf})
    std::erase_if(model->tensors, [](auto &each) { return each.first.starts_with("mtp"); });
  for (const auto &checkpoint : {folder.writeFolder(), gguf.writeGguf()}) {
    EXPECT_EQ(findMtpHead(*checkpoint), MtpHead::Absent);
    EXPECT_LT(errorOf(*checkpoint, twin), Exact);
    EXPECT_THAT(refusalOf({checkpoint.get()}, "mtp"), HasSubstr("holds no MTP head"));
  }
  EXPECT_EQ(findMtpHead(*loadTwin("llama").checkpoint.writeFolder()), MtpHead::None);
}

TEST(DFlash, DraftsABlockWhoseRowsSeeEachOther) {
  const auto target = loadTwin("qwen3_5").checkpoint.writeFolder();
  const auto drafter = loadTwin("dflash").checkpoint.writeFolder();
  Evaluator evaluator = evaluatorOf({target.get(), drafter.get()}, "dflash");
  EXPECT_EQ(evaluator.property(DraftStyleProperty), int(DraftStyle::Block));
  EXPECT_EQ(evaluator.property(DraftLimitProperty), 5);
  EXPECT_EQ(evaluator.property(DraftMaskProperty), 36);
  runTarget(evaluator);
  EXPECT_EQ(evaluator.exchange.at(HiddenBuffer).width, 2 * 72);
  evaluator.run(rowsOf(text().first(Anchor)), DraftContextEntry);

  const auto firstDraft = [&](const std::vector<int> &block) {
    std::vector<Row> rows = rowsOf(block, Anchor);
    for (Row &row : rows)
      row.end = rows.back().position + 1;
    return evaluator.run(rows, DraftEntry).rowsFrom(1, 1);
  };
  const Table alone = firstDraft({3, 36});
  EXPECT_GT(worstError(firstDraft({3, 36, 36, 36}), alone), 1e-3);
  EXPECT_EQ(firstDraft({3, 36}), alone);
}

/// An evaluator, as `draftsAfter` drives a device.
struct Evaluated {
  Evaluator evaluator;
  std::vector<int> sampled;
  Table scores; // Of every row that has drafted.

  void run(Mode mode, Rows rows, std::string_view entry) {
    const Table logits = evaluator.run(rows, entry);
    sampled = evaluator.likeliest;
    if (mode == Mode::Decode) {
      const Table &own = logits.values.empty() ? evaluator.exchange.at(DraftScoresBuffer) : logits;
      for (int64_t row = 0; row < own.rows(); ++row)
        scores.append(own[row]);
    }
  }
  Table output(const std::string &name, int64_t) const { return evaluator.exchange.at(name); }
  void setInput(const std::string &name, const Table &values) { evaluator.exchange[name] = values; }
};

class Published : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, Published,
                         testing::Values("eagle3", "eagle3_specforge", "eagle3_speculators",
                                         "dflash_sliding", "dflash2"),
                         [](const auto &info) { return info.param; });

TEST_P(Published, IsRecognisedAndProposesWhatItsTwinDoes) {
  const Twin twin = loadTwin(GetParam());
  const auto target = loadTwin("qwen3_deep").checkpoint.writeFolder();
  const auto drafter = twin.checkpoint.writeFolder();
  const std::string kind = drafterKindOf(*drafter);
  ASSERT_EQ(kind, GetParam().substr(0, 6));
  Evaluated runner{evaluatorOf({target.get(), drafter.get()}, kind)};
  EXPECT_EQ(DraftKinds.at(runner.evaluator.property(DraftKindProperty)), kind);
  std::optional<int> mask;
  if (kind == "dflash")
    mask = int(runner.evaluator.property(DraftMaskProperty));
  for (const auto &[anchor, drafts] : twin.drafts)
    EXPECT_EQ(draftsAfter(runner, text().first(anchor + 1), int(drafts.size()), mask), drafts)
        << "after position " << anchor;
  const int64_t kept = twin.logits.rows();
  EXPECT_LT(worstError(runner.scores.rowsFrom(runner.scores.rows() - kept, kept), twin.logits),
            Exact);
}

TEST(Eagle3, KeepsItsDraftsWithinTheVocabularyWhateverItsTableSays) {
  const auto target = loadTwin("qwen3_deep").checkpoint.writeFolder();
  for (const auto &[offset, token] : {std::pair(1000, 36), {-1000, 0}}) {
    Synthetic damaged = loadTwin("eagle3").checkpoint;
    std::ranges::fill(damaged.tensors.at("d2t").integers, offset);
    const auto drafter = damaged.writeFolder();
    Evaluated runner{evaluatorOf({target.get(), drafter.get()}, "eagle3")};
    EXPECT_THAT(draftsAfter(runner, text(), 2, {}), testing::ElementsAre(token, token));
  }
}

TEST(Drafters, AreNotSeenInAModelNorReadInAFormThatIsUnknown) {
  EXPECT_EQ(drafterKindOf(*loadTwin("llama").checkpoint.writeFolder()), "");
  const auto named = patched("eagle3_specforge", R"({"draft_vocab_size": null})").checkpoint;
  EXPECT_EQ(drafterKindOf(*named.writeFolder()), "eagle3");
  const auto other = patched("eagle3_speculators", R"({"speculators_model_type": "dflash"})");
  EXPECT_THAT([&] { drafterKindOf(*other.checkpoint.writeFolder()); },
              testing::ThrowsMessage<Error>(HasSubstr("'dflash' in the format of speculators")));
}

TEST(Assistant, ReadsTheModelsCachesAndLeavesThemAlone) {
  const Twin twin = loadTwin("gemma4");
  const auto target = twin.checkpoint.writeFolder();
  const auto drafter = loadTwin("gemma4_assistant").checkpoint.writeFolder();
  Evaluator evaluator = evaluatorOf({target.get(), drafter.get()}, "mtp");
  EXPECT_EQ(evaluator.property(DraftStyleProperty), int(DraftStyle::Borrowed));
  runTarget(evaluator);
  Row row = rowsOf(text().subspan(Anchor, 1), Anchor)[0];
  row.end = Anchor;
  const Table logits = evaluator.run({&row, 1}, DraftEntry);
  EXPECT_EQ(evaluator.exchange.at(DraftOutputBuffer).width, 72);
  row.end = Anchor - 1;
  EXPECT_GT(worstError(evaluator.run({&row, 1}, DraftEntry), logits), 1e-3);

  const Table rest = evaluator.run(rowsOf(text().subspan(Anchor), Anchor));
  EXPECT_LT(worstError(lastRow(rest), lastRow(twin.logits)), Exact);
}

TEST(Assistant, OfTheUnifiedTypeIsTheSameNetwork) {
  const auto target = loadTwin("gemma4").checkpoint.writeFolder();
  Synthetic drafter = loadTwin("gemma4_assistant").checkpoint;
  drafter.patch(R"({"model_type": "gemma4_unified_assistant"})");
  EXPECT_EQ(
      evaluatorOf({target.get(), drafter.writeFolder().get()}, "mtp").property(DraftStyleProperty),
      int(DraftStyle::Borrowed));
}

TEST(Drafters, ThatDoNotFitAreRefusedWithTheMismatch) {
  const struct {
    const char *target, *drafter, *kind, *patch, *message;
  } cases[] = {
      {"qwen3", "dflash", "dflash", R"({"hidden_size": 64})",
       "hidden size is 64, and the model's is 72"},
      {"qwen3", "dflash", "dflash", R"({"vocab_size": 40})",
       "vocabulary is 40, and the model's is 37"},
      {"gemma4", "dflash", "dflash", "{}", "number of target layers is 2, and the model's is 4"},
      {"qwen3", "dflash", "dflash", R"({"dflash_config": {"target_layer_ids": [0, 2]}})",
       "reads layer 2"},
      {"qwen3", "dflash", "dflash", R"({"dflash_config": {"mask_token_id": 37}})",
       "mask token is 37"},
      {"qwen3", "qwen3", "dflash", "{}", "no DFlash checkpoint"},
      {"qwen3", "dflash", "mtp", "{}", "holds no MTP head"},
      {"llama", "qwen3_5", "mtp", "{}", "head of a qwen3_5_text model, and the model is a llama"},
      {"llama", "gemma4_assistant", "mtp", "{}",
       "assists a gemma4 model, and the model is a llama"},
      {"gemma4", "gemma4_assistant", "mtp", R"({"backbone_hidden_size": 8})",
       "backbone hidden size is 8"},
      {"gemma4_moe", "gemma4_assistant", "mtp", "{}", "KV heads is 2, and the model's is 1"},
      {"qwen3_deep", "dflash2", "dflash", R"({"dflash_config": {"selector_top_k": 33}})",
       "selector_top_k: expected a number from 2 to 32, found 33"},
      {"qwen3_deep", "dflash2", "dflash", R"({"dflash_config": {"conv_group_size": 16}})",
       "conv_group_size: expected a divisor of the hidden size, 72"},
      {"qwen3_deep", "dflash2", "dflash", R"({"dflash_config": {"selector_rank": 8}})",
       "predecessor_codebook: expected [37, 8], found [37, 40]"},
      {"qwen3_deep", "eagle3", "dflash", "{}", "no DFlash checkpoint"},
      {"qwen3_deep", "dflash2", "eagle3", "{}", "no EAGLE-3 checkpoint"},
      {"qwen3_deep", "eagle3", "eagle3", R"({"target_hidden_size": 64})",
       "target's hidden size is 64, and the model's is 72"},
      {"qwen3_deep", "eagle3", "eagle3", R"({"vocab_size": 40})",
       "vocabulary is 40, and the model's is 37"},
      {"qwen3_deep", "eagle3", "eagle3", R"({"draft_vocab_size": 40})",
       "drafts among 40 tokens, and the model has 37"},
      {"qwen3_deep", "eagle3", "eagle3", R"({"eagle_config": {"use_aux_hidden_state": false}})",
       "use_aux_hidden_state: expected true"},
      {"qwen3", "eagle3", "eagle3", "{}", "a model of 2 layers has too few"},
      {"qwen3", "eagle3_specforge", "eagle3", "{}",
       "reads the output of layer 2, and the model has layers 0 to 1"},
      {"qwen3", "dflash", "eagle", "{}", "unknown drafter 'eagle'"},
  };
  for (const auto &each : cases) {
    const auto target = loadTwin(each.target).checkpoint.writeFolder();
    const auto drafter = patched(each.drafter, each.patch).checkpoint.writeFolder();
    EXPECT_THAT(refusalOf({target.get(), drafter.get()}, each.kind), HasSubstr(each.message));
  }
}

} // namespace
