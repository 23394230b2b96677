// A GGUF names its pipeline instead of describing it. Each name here stands for the steps in the
// tokenizer.json of the models that it was converted from.
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Error.h"
#include "runtime/text/JsonFields.h"
#include "runtime/text/tokenizer/Description.h"

#include <algorithm>
#include <cmath>

namespace mlxcel::text {
namespace {

enum TokenType : uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

/// The pattern of GPT-4, and its descendants with other letters and runs of digits.
Splitter wordSplitter(std::string_view letters, std::string_view digits) {
  return patternSplitter(Pattern::regex(fmt::format(
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?[{0}]+|{1}| ?[^\s{0}\p{{N}}]+[\r\n]*)"
      R"(|\s*[\r\n]+|\s+(?!\S)|\s+)",
      letters, digits)));
}

/// It also cuts where a small letter meets a capital.
Splitter casedWordSplitter(std::string_view wordEnding, std::string_view number) {
  return patternSplitter(Pattern::regex(fmt::format(
      R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
      R"([^\r\n\p{L}\p{N}]?)", R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])", R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])",
      wordEnding, number)));
}

/// Ollama's older files of Llama 3 name none.
std::string_view preTokenizerOf(const Json &config, const TokenizerDescription &tokenizer) {
  const std::string_view name = textMember(config, "tokenizer.ggml.pre");
  const bool isLlama3 = std::ranges::any_of(
      tokenizer.added, [](const auto &token) { return token.text == "<|start_header_id|>"; });
  return isLlama3 && (name.empty() || name == "default") ? "llama-bpe" : name;
}

void describeByteLevel(std::string_view name, TokenizerDescription &tokenizer) {
  auto isOneOf = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
  };
  tokenizer.byteLevel = true;
  tokenizer.model.ignoreMerges =
      isOneOf({"llama-bpe", "llama3", "llama-v3", "glm4", "lfm2", "tekken", "pixtral", "llama4"});
  if (isOneOf({"tekken", "pixtral"})) {
    tokenizer.splitters = {casedWordSplitter("", R"(\p{N})")};
  } else if (isOneOf({"gpt-4o", "llama4"})) {
    tokenizer.splitters = {casedWordSplitter("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", R"(\p{N}{1,3})")};
  } else if (tokenizer.model.ignoreMerges || isOneOf({"dbrx", "smaug-bpe"})) {
    tokenizer.splitters = {wordSplitter(R"(\p{L})", R"(\p{N}{1,3})")};
  } else if (isOneOf({"qwen2", "deepseek-r1-qwen", "qwen35"})) {
    tokenizer.normalizers = {unicodeNormalizer(true, false)};
    tokenizer.splitters = {
        wordSplitter(name == "qwen35" ? R"(\p{L}\p{M})" : R"(\p{L})", R"(\p{N})")};
  } else if (isOneOf({"smollm", "starcoder", "refact"})) {
    tokenizer.splitters = {digitSplitter(true), gpt2Splitter()};
  } else if (isOneOf({"gpt-2", "exaone4"})) {
    tokenizer.splitters = {gpt2Splitter()};
  } else if (name == "default") {
    tokenizer.splitters = {patternSplitter(Pattern::regex(R"([\p{P}$+<=>^~|]+)")), gpt2Splitter(),
                           digitSplitter(false), patternSplitter(Pattern::regex("[0-9]{3}"))};
  } else {
    fail("tokenizer.ggml.pre: the pre-tokenizer '{}' is not supported", name);
  }
}

void describeSpaceMarked(bool addsSpace, TokenizerDescription &tokenizer) {
  tokenizer.model.byteFallback = true;
  tokenizer.stripsFirstSpace = addsSpace;
  if (addsSpace)
    tokenizer.normalizers.push_back(prependNormalizer(" "));
  tokenizer.normalizers.push_back(replaceNormalizer(Pattern::literal(" "), std::string(SpaceMark)));
}

std::vector<double> readPerToken(const Checkpoint &checkpoint, std::string_view key, size_t count) {
  std::vector<double> values = checkpoint.numbers(key);
  if (!values.empty() && values.size() != count)
    fail("{}: expected {} entries, found {}", key, count, values.size());
  return values;
}

void readTokens(const Checkpoint &checkpoint, const std::vector<std::string_view> &tokens,
                TokenizerDescription &tokenizer) {
  std::vector<double> types = readPerToken(checkpoint, "tokenizer.ggml.token_type", tokens.size());
  StringTable spellings;
  for (size_t id = 0; id < tokens.size(); ++id) {
    auto is = [&](TokenType type) { return !types.empty() && types[id] == static_cast<int>(type); };
    // The converter pads the vocabulary to the rows of the head with tokens of its own.
    bool isPadding = is(Unused) && tokens[id].starts_with("[PAD");
    spellings.set(static_cast<int64_t>(id), isPadding ? "" : tokens[id]);
    if (is(Control) || is(Unknown) || is(UserDefined))
      tokenizer.added.push_back(
          {std::string(tokens[id]), static_cast<int32_t>(id), !is(UserDefined)});
  }
  tokenizer.model.vocabulary = Vocabulary(std::move(spellings));
}

} // namespace

TokenizerDescription readGgufTokenizer(const Checkpoint &checkpoint) {
  TokenizerDescription tokenizer;
  std::vector<std::string_view> tokens = checkpoint.strings("tokenizer.ggml.tokens");
  if (tokens.empty())
    return tokenizer;
  readTokens(checkpoint, tokens, tokenizer);

  const Json &config = checkpoint.config();
  auto flag = [&](std::string_view key, bool otherwise) {
    const Json &value = jsonMember(config, key);
    return value.is_boolean() ? value.get<bool>() : otherwise;
  };
  auto addId = [&](std::string_view key, std::vector<int32_t> &ids) {
    const Json &id = jsonMember(config, key);
    if (id.is_number_integer() && id.get<uint64_t>() < tokens.size())
      ids.push_back(id.get<int32_t>());
  };

  std::string_view model = textMember(config, "tokenizer.ggml.model");
  const std::string_view preTokenizer = preTokenizerOf(config, tokenizer);
  if (model == "llama" && preTokenizer == "gemma4") // As Ollama spells it.
    model = "gemma4";
  // Phi-3's markers take the white space after them, which no GGUF records.
  if (model == "llama" && textMember(config, "general.architecture") == "phi3")
    for (AddedToken &token : tokenizer.added)
      token.stripsRight =
          token.text != "<unk>" && token.text != "<s>" && token.text != "<|endoftext|>";
  if (model == "gpt2")
    describeByteLevel(preTokenizer, tokenizer);
  else if (model == "llama" || model == "gemma4")
    describeSpaceMarked(flag("tokenizer.ggml.add_space_prefix", model == "llama"), tokenizer);
  else
    fail("tokenizer.ggml.model: the tokenizer '{}' is not supported", model);

  if (model == "llama") {
    for (double score : readPerToken(checkpoint, "tokenizer.ggml.scores", tokens.size()))
      tokenizer.model.scores.push_back(std::isnan(score) ? 0 : static_cast<float>(score));
    tokenizer.model.scores.resize(tokens.size());
  } else {
    for (std::string_view merge : checkpoint.strings("tokenizer.ggml.merges"))
      addMerge(tokenizer.model.merges, merge);
  }

  // Gemma 4 needs it, and its first published files say otherwise.
  if (model == "gemma4" ||
      flag("tokenizer.ggml.add_bos_token", !tokenizer.byteLevel || tokenizer.model.ignoreMerges))
    addId("tokenizer.ggml.bos_token_id", tokenizer.prefix);
  if (flag("tokenizer.ggml.add_eos_token", false))
    addId("tokenizer.ggml.eos_token_id", tokenizer.suffix);
  return tokenizer;
}

} // namespace mlxcel::text
