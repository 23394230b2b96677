#include "runtime/settings/OptionTable.h"

#include "kernels/common/Arguments.h"
#include "runtime/support/Error.h"

#include <map>

namespace mlxcel {
namespace {

using Table = std::map<OptionGroup, std::vector<Option>>;

Table makeTable() {
  using enum Option::Type;
  constexpr Bounds AnyNumber{-Bounds::Open}, Share{0, 1}, Batch{1, kernels::MaxStepRows};
  const OtherWays flagOnly{.isKey = false};
  Table table;

  // A row: the flag, its type, its value's name, its help, its range, and its other names.
  // clang-format off
  table[OptionGroup::Model] = {
      {"-m,--model", ModelName, "MODEL",
       "A model.toml, a bundle, a checkpoint folder, a .gguf file, a hub id, or a part of a "
       "downloaded model's name. The -m may be left out", {}, flagOnly},
      {"--device", Text, "DEVICE", "auto (the default), cpu, cuda or cuda:N"},
      {"--threads", Integer, "N", "CPU threads; default: one for each core", {0, 1024}},
      {"-c,--context", Integer, "N",
       "Tokens a sequence; default: the model's own, cut to what fits", {1}},
      {"--json", Switch, "", "Print the result as JSON"},
      {"--quantize", Choice, "q8|q4", "Quantise a float checkpoint", {}, flagOnly},
      {"--mmproj", FileName, "FILE", "A GGUF's vision tower; default: the mmproj file beside it"},
      {"--no-fuse", Switch, "", "Compile without fusion"},
      {"--schedule-for", Text, "TARGET", "Run this target's tiles on the GPU at hand"},
      {"--routing", Choice, "fused|apart", ""},
      {"--cpu-moe", Switch, "", "Keep every layer's experts on the CPU"},
      {"--n-cpu-moe", Integer, "N", "Keep N layers' experts on the CPU"},
      {"--n-cpu-dense", Integer, "N", "Keep N layers' MLPs on the CPU"},
      {"--expert-cache", Switch, "",
       "If the experts do not fit, keep the busiest on the GPU; a seed's text may then vary"},
      {"--no-expert-cache", Switch, "", "Place experts by whole layers, as is the default"},
      {"--n-cached-experts", Integer, "N", "Cache N of each layer's experts; default: what fits", {1}},
      {"--tensor-parallel", Integer, "N", "Split the model among N GPUs", {1, 8}},
      {"--rank0", Text, "HOST:PORT", "Where rank 0 listens, for GPUs in several machines"},
      {"--rank", Integer, "N", "Which of those this process is; default: mpirun's, or 0", {0, 7}, flagOnly},
      {"--follow", Switch, "", "", {}, flagOnly}, // How rank 0 starts another on its machine.
      {"--gpu-memory", Size, "SIZE", "Use no more of the GPU's memory than this"},
      {"--kv-cache", Choice, "f16|q8|q4", "What keys and values are stored as; default: f16"},
      {"--kv-memory", Size, "SIZE",
       "The most memory for the KV cache's pages and snapshots, shared by all sequences; default: "
       "what fits"},
  };

  table[OptionGroup::Input] = {
      {"-p,--prompt", Text, "TEXT", "The text; default: standard input", {}, flagOnly},
      {"-f,--file", FileName, "FILE", "A file that holds the text, or - for standard input; -p follows it", {}, flagOnly},
      {"--token-ids", Text, "1,2,3", "Token ids, used as they are", {}, flagOnly},
      {"--request", FileName, "FILE",
       "An OpenAI chat-completions body, for its messages, tools and sampling", {}, flagOnly},
  };

  // The ranges of the fields are OpenAI's, and vLLM's for `top_k`.
  table[OptionGroup::Sampler] = {
      {"-n,--max-tokens", Integer, "N", "The most new tokens; default: fill the context", {},
       {.keyAlias = "n", .fields = {"n_predict", "max_tokens", "max_completion_tokens"},
        .minusOneIsUnset = true}},
      {"--min-tokens", Integer, "N", "Do not end the reply before this many", {},
       {.fields = {"min_tokens"}}},
      {"--reasoning-budget", Integer, "N", "End a thought after this many tokens; -1: never", {-1},
       {.fields = {"thinking_budget_tokens", "thinking_token_budget", "reasoning_budget"}}},
      {"--temp", Number, "T", "Temperature, 0 for greedy; default: the checkpoint's", {},
       {.fields = {"temperature"}, .generationKey = "temperature",
        .ggufKey = "general.sampling.temp"}},
      {"--top-k", Integer, "K", "Keep the K likeliest tokens; 0 keeps all", {},
       {.fields = {"top_k"}, .generationKey = "top_k", .ggufKey = "general.sampling.top_k",
        .fieldRange = Bounds{-1}}},
      {"--top-p", Number, "P", "Keep the likeliest tokens up to this share", Share,
       {.fields = {"top_p"}, .generationKey = "top_p", .ggufKey = "general.sampling.top_p"}},
      {"--min-p", Number, "P", "Keep tokens at least P times as likely as the best", Share,
       {.fields = {"min_p"}, .generationKey = "min_p", .ggufKey = "general.sampling.min_p"}},
      {"--repetition-penalty", Number, "R", "Divides the logits of tokens seen before",
       {.excludesLeast = true},
       {.fields = {"repeat_penalty", "repetition_penalty"}, .generationKey = "repetition_penalty",
        .ggufKey = "general.sampling.penalty_repeat", .flagRange = Bounds{0.01},
        .fieldRange = Bounds{1e-20}}},
      {"--repeat-last-n", Integer, "N", "The penalties count the last N tokens; -1: all", {-1},
       {.fields = {"repeat_last_n"}, .ggufKey = "general.sampling.penalty_last_n"}},
      {"--presence-penalty", Number, "P", "Lowers tokens that the reply has used", AnyNumber,
       {.fields = {"presence_penalty"}, .generationKey = "presence_penalty",
        .ggufKey = "general.sampling.penalty_present", .flagRange = Bounds{-100, 100},
        .fieldRange = Bounds{-2, 2}}},
      {"--frequency-penalty", Number, "P", "The same, for each use", AnyNumber,
       {.fields = {"frequency_penalty"}, .flagRange = Bounds{-100, 100},
        .fieldRange = Bounds{-2, 2}}},
      {"--seed", Seed, "N", "Makes sampling repeatable", {},
       {.fields = {"seed"}, .flagRange = Bounds{0, 0x1p63}, .minusOneIsUnset = true}},
      {"--stop", Texts, "TEXT", "End the reply before this text; repeatable", {},
       {.fields = {"stop"}}},
      {"--ignore-eos", Switch, "", "Go on past an end-of-sequence token", {},
       {.fields = {"ignore_eos"}}},
  };

  table[OptionGroup::Template] = {
      {"--system", Text, "TEXT", "The system message"},
      {"--chat-template-kwargs", Object, "JSON",
       R"(Variables for the chat template, as {"enable_thinking": false})"},
      {"--chat-template-file", FileName, "FILE", "A Jinja template in place of the model's"},
  };

  table[OptionGroup::Draft] = {
      {"--draft-kind", Choice, "none|prompt-lookup|mtp|dflash|eagle3",
       "How tokens are guessed ahead, which changes the speed and never the text"},
      {"--prompt-lookup", Switch, "", "Short for --draft-kind prompt-lookup"},
      {"--draft-model", ModelName, "MODEL", "The drafter's own checkpoint"},
      {"--draft-max", Integer, "N",
       fmt::format("The most proposals a round, up to {}", kernels::MaxDrafts)},
      {"--no-draft-adaptive", Switch, "", "Always propose that many"},
      {"--draft-tree", Switch, "", "Propose them as a tree, with --no-draft-adaptive too"},
      {"--no-draft-tree", Switch, "", "Propose only chains"},
  };

  table[OptionGroup::Generate] = {
      {"--image", Texts, "FILE", "A PNG, JPEG or WebP that goes before the text; repeatable", {},
       flagOnly},
      {"--no-chat-template", Switch, "", "Continue the text as it is"},
      {"--json-schema", FileName, "FILE", "Answer with JSON that fits this schema"},
      {"--regex", Text, "PATTERN", "Answer with text that matches this as a whole"},
      {"--grammar", FileName, "FILE", "Answer with text of this grammar, in GBNF or Lark"},
      {"--profile", Switch, "", "Split the time to the first token into phases"},
  };

  table[OptionGroup::Serve] = {
      {"--host", Text, "ADDRESS", "Where to listen; default: 127.0.0.1"},
      {"--port", Integer, "N", "Default: 8080; 0 takes a free one", {0, 65535}},
      {"--api-key", Text, "KEY",
       "The bearer token that clients must send; default: $MLXCEL_API_KEY"},
      {"--cors-origin", Texts, "ORIGIN",
       "Let web pages of this origin call, or * for any; repeatable"},
      {"--parallel", Integer, "N", "Replies computed at once; default: as many as memory allows, from 4 to 64", Batch},
      {"--cache-ram", Size, "SIZE",
       "Host memory for earlier conversations that leave the device; default 4GB, at most a "
       "quarter of what is free"},
  };

  table[OptionGroup::Score] = {
      {"--continuation", Texts, "TEXT", "Score this after the input; repeatable", {}, flagOnly},
      {"--decode-after", Integer, "K",
       "Read only K tokens as a prompt, and the rest one at a time", {}, flagOnly},
      {"--logits-out", FileName, "FILE.npy", "Write the logits after every token", {}, flagOnly},
  };

  table[OptionGroup::Bench] = {
      {"--prompt-tokens", Integer, "N", "The prompt's length, and so the depth (default 512)",
       {1, 1 << 24}},
      {"--batch", Integer, "N", "Sequences at once (default 1)", Batch},
      {"--runs", Integer, "N", "Timed runs, after one to warm up (default 5)", {1}},
      {"--csv", FileName, "FILE", "Add a row to this file", {}, flagOnly},
      {"--replay-acceptance", Number, "P", "Project a speed: make each draft right with this chance", Share, flagOnly},
  };

  table[OptionGroup::Profile] = {
      {"--trunk-only", Switch, "", "Time the GPU's side without the experts on the CPU", {},
       flagOnly},
      {"--prefill", Switch, "", "Profile the reading of the prompt, in place of a token", {},
       flagOnly},
      {"--html", FileName, "FILE", "Write a page with each kernel's time, floor, IR and source", {},
       flagOnly},
      {"--trace", FileName, "FILE", "Write one token's timeline, which Perfetto opens", {},
       flagOnly},
      {"--dump-ir", FileName, "DIR", "Write the fused IR with each kernel's figures beside it", {},
       flagOnly},
      {"--against", FileName, "OLD.json", "Give each kernel's change since an earlier profile --json", {},
       flagOnly},
  };

  table[OptionGroup::Compile] = {
      {"--target", Texts, "TARGET", "cpu, sm_89, sm_121 or another sm_NN; default: this machine",
       {}, flagOnly},
      {"-o,--output", FileName, "DIR", "The bundle; default NAME.mlxcel", {}, flagOnly},
      {"--check", Switch, "",
       "Plan every program for the targets, but run no toolchain and write no bundle", {},
       flagOnly},
      {"--images", Switch, "", "Compile the vision tower too, so that images need no compiler", {},
       flagOnly},
      {"--explain-fusion", Switch, "", "Say what was fused, and why the rest was not", {},
       flagOnly},
      {"--tune", Switch, "", "Time each kernel's candidate tiles here, and keep the best", {},
       flagOnly},
      {"--tune-seconds", Number, "S", "The time budget of --tune; default 120", {}, flagOnly},
      {"--job", FileName, "DIR", "", {}, flagOnly}, // How mlxcel-run calls the compiler.
  };
  // clang-format on
  return table;
}

const Table &table() {
  static const Table Rows = makeTable();
  return Rows;
}

} // namespace

const std::vector<Option> &allOptions() {
  static const std::vector<Option> All = [] {
    std::vector<Option> all;
    for (const auto &[group, options] : table())
      all.insert(all.end(), options.begin(), options.end());
    return all;
  }();
  return All;
}

const std::vector<Option> &optionsOf(OptionGroup group) { return table().at(group); }

const Option &optionWithKey(std::string_view key) {
  for (const Option &option : allOptions())
    if (option.key() == key)
      return option;
  fail("the table of settings has no `{}`", key);
}

} // namespace mlxcel
