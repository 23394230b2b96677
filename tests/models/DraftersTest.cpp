// The drafters' entries keep the conventions of runtime/plan/Drafting.h.
#include "catalog/Drafters.h"
#include "runtime/plan/Drafting.h"
#include "tests/models/Harness.h"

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
      {"qwen3", "dflash", "eagle", "{}", "unknown drafter 'eagle'"},
  };
  for (const auto &each : cases) {
    const auto target = loadTwin(each.target).checkpoint.writeFolder();
    const auto drafter = patched(each.drafter, each.patch).checkpoint.writeFolder();
    EXPECT_THAT(refusalOf({target.get(), drafter.get()}, each.kind), HasSubstr(each.message));
  }
}

} // namespace
