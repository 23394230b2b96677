#include "runtime/text/Tokenizer.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Error.h"
#include "runtime/text/JsonFields.h"
#include "runtime/text/ReplyFormat.h"
#include "runtime/text/SpecialTokens.h"
#include "runtime/text/Strings.h"
#include "runtime/text/Utf8.h"
#include "runtime/text/tokenizer/Description.h"

#include <algorithm>

namespace mlxcel::text {
namespace {

// Checkpoints often leave these out of their lists of EOS ids.
constexpr std::string_view TurnEnds[] = {
    "<|im_end|>", "<|eot_id|>",    "<|eom_id|>",    "<end_of_turn>",   "<turn|>",
    "<|end|>",    "[|endofturn|]", "<|endoftext|>", "<|end_of_text|>", "<|eot|>"};
// Gemma 4 writes this after its calls, and waits for their results.
constexpr std::string_view AwaitsTools = "<|tool_response>";
// A fill-in-the-middle completion ends with padding, or with the start of another file.
constexpr std::string_view MiddleEnds[] = {"<|fim_pad|>",       "<|file_sep|>", "<|repo_name|>",
                                           "<fim_pad>",         "<file_sep>",   "<repo_name>",
                                           "<|file_separator|>"};

/// The two formats flag different sets of tokens as special, so their look counts as well.
bool looksLikeControl(std::string_view text) {
  return text.size() > 3 &&
         (text.starts_with("<|") || text.ends_with("|>") || text.starts_with("[|"));
}

TokenizerDescription describe(const Checkpoint &checkpoint) {
  Path file = checkpoint.path() / "tokenizer.json";
  TokenizerDescription description;
  if (checkpoint.isGguf())
    description = readGgufTokenizer(checkpoint);
  else if (exists(file))
    description = readTokenizerJson(file);
  description.model.isControl.resize(description.model.vocabulary.size());
  for (AddedToken &token : description.added) {
    token.isControl |= looksLikeControl(token.text);
    description.model.isControl[token.id] = token.isControl;
  }
  return description;
}

std::string decodeSpelling(std::string_view spelling, bool byteLevel) {
  if (byteLevel)
    return decodeByteLevel(spelling);
  if (int byte = fallbackByte(spelling); byte >= 0)
    return {static_cast<char>(byte)};
  return replaceAll(spelling, SpaceMark, " ");
}

} // namespace

struct Tokenizer::Parts {
  explicit Parts(const Checkpoint &checkpoint);

  std::string normalize(std::string_view text) const;
  void encode(std::string_view text, const MarkedText *marks, std::vector<int32_t> &ids) const;

  class Encoder;

  Path path;
  TokenizerDescription steps;
  Bpe bpe;
  AddedTokens rawTokens, normalizedTokens;
  StringTable pieces;
  std::vector<int32_t> turnEnds, eosIds;
  const Channels *channels = nullptr;
};

/// Takes the text between added tokens through the rest of the pipeline.
class Tokenizer::Parts::Encoder {
public:
  Encoder(const Parts &parts, std::vector<int32_t> &ids) : parts(parts), ids(ids) {}

  /// Bytes that are not UTF-8 bypass the steps that work on characters.
  void addText(std::string_view text, bool atStart) {
    isFirst = atStart;
    while (!text.empty()) {
      size_t size = validUtf8Prefix(text);
      if (size) {
        parts.normalizedTokens.split(parts.normalize(text.substr(0, size)), nullptr, ids,
                                     [&](std::string_view plain) { split(plain, 0); });
      } else {
        size = readUtf8(text).size;
        addWord(text.substr(0, size));
      }
      text.remove_prefix(size);
    }
  }

private:
  void split(std::string_view word, size_t step) {
    if (step == parts.steps.splitters.size())
      return addWord(word);
    parts.steps.splitters[step](word, isFirst,
                                [this, step](std::string_view part) { split(part, step + 1); });
  }

  void addWord(std::string_view word) {
    isFirst = false;
    if (parts.steps.byteLevel) {
      spelling.clear();
      appendByteLevel(spelling, word);
      word = spelling;
    }
    parts.bpe.encode(word, work, ids);
  }

  const Parts &parts;
  std::vector<int32_t> &ids;
  Bpe::Workspace work;
  std::string spelling;
  bool isFirst = true;
};

Tokenizer::Parts::Parts(const Checkpoint &checkpoint)
    : path(checkpoint.path()), steps(describe(checkpoint)), bpe(std::move(steps.model)) {
  for (int32_t id = 0; id < bpe.vocabulary().size(); ++id)
    pieces.set(id, decodeSpelling(bpe.vocabulary().spelling(id), steps.byteLevel));
  for (AddedToken &token : steps.added) {
    if (steps.byteLevel)
      pieces.set(token.id, token.text);
    // Normalizing loses the marks of a request, so control tokens are always sought before it.
    if (token.normalized && !token.isControl) {
      token.text = normalize(token.text);
      normalizedTokens.add(token);
    } else {
      rawTokens.add(token);
    }
  }

  auto addControl = [&](std::string_view text, std::vector<int32_t> &ids) {
    if (const AddedToken *token = rawTokens.find(text))
      ids.push_back(token->id);
  };
  for (std::string_view text : TurnEnds)
    addControl(text, turnEnds);
  addControl(textMember(readTokenizerConfig(checkpoint), "eos_token"), turnEnds);
  eosIds = declaredEosIds(checkpoint);
  eosIds.insert(eosIds.end(), turnEnds.begin(), turnEnds.end());
  addControl(AwaitsTools, eosIds);
  for (std::string_view text : MiddleEnds)
    addControl(text, eosIds);
  // With channels a reply goes on past the end of a message.
  for (const Channels &format : channelFormats())
    if (const AddedToken *end = rawTokens.find(format.thought.close);
        end && rawTokens.find(format.token)) {
      channels = &format;
      std::erase(eosIds, end->id);
      for (const std::string_view text : format.replyEnds)
        addControl(text, eosIds);
    }
  std::ranges::sort(eosIds);
  eosIds.erase(std::unique(eosIds.begin(), eosIds.end()), eosIds.end());
}

std::string Tokenizer::Parts::normalize(std::string_view text) const {
  std::string result(text);
  for (const Normalizer &normalizer : steps.normalizers)
    result = normalizer(result);
  return result;
}

void Tokenizer::Parts::encode(std::string_view text, const MarkedText *marks,
                              std::vector<int32_t> &ids) const {
  if (!pieces.size())
    fail("{} has no tokenizer (tokenizer.json, or a GGUF's vocabulary), so it takes only token ids",
         path.string());
  Encoder encoder(*this, ids);
  rawTokens.split(text, marks, ids, [&](std::string_view plain) {
    encoder.addText(plain, plain.data() == text.data());
  });
}

Tokenizer::Tokenizer(const Checkpoint &checkpoint) : parts(std::make_unique<Parts>(checkpoint)) {}
Tokenizer::~Tokenizer() = default;

int32_t Tokenizer::size() const { return parts->pieces.size(); }

std::vector<int32_t> Tokenizer::encode(std::string_view text, bool addSpecial) const {
  std::vector<int32_t> ids;
  if (addSpecial)
    ids = parts->steps.prefix;
  parts->encode(text, nullptr, ids);
  if (addSpecial)
    ids.insert(ids.end(), parts->steps.suffix.begin(), parts->steps.suffix.end());
  return ids;
}

std::vector<int32_t> Tokenizer::encodePrompt(std::string_view text) const {
  std::vector<int32_t> ids = encode(text);
  const std::vector<int32_t> &prefix = parts->steps.prefix;
  auto own = ids.begin() + std::ssize(prefix);
  if (ids.size() >= 2 * prefix.size() && std::equal(prefix.begin(), prefix.end(), own))
    ids.erase(ids.begin(), own);
  return ids;
}

std::vector<int32_t> Tokenizer::encode(const MarkedText &text) const {
  std::vector<int32_t> ids;
  parts->encode(text.str(), &text, ids);
  return ids;
}

std::string_view Tokenizer::piece(int32_t id) const { return parts->pieces[id]; }

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  std::string bytes;
  for (int32_t id : ids)
    bytes += piece(id);
  std::string_view text = bytes;
  if (parts->steps.stripsFirstSpace)
    consume(text, " ");
  return repairUtf8(text);
}

std::optional<int32_t> Tokenizer::findAdded(std::string_view text) const {
  for (const AddedTokens *tokens : {&parts->rawTokens, &parts->normalizedTokens})
    if (const AddedToken *token = tokens->find(text))
      return token->id;
  return std::nullopt;
}

bool Tokenizer::isControl(int32_t id) const { return parts->bpe.isControl(id); }

bool Tokenizer::endsTurn(int32_t id) const {
  return std::ranges::find(parts->turnEnds, id) != parts->turnEnds.end();
}

bool Tokenizer::isHidden(int32_t id) const {
  return isControl(id) && !isReplyMarkup(piece(id)) &&
         !(parts->channels && parts->channels->isMarkup(piece(id)));
}

const std::vector<int32_t> &Tokenizer::eosIds() const { return parts->eosIds; }

} // namespace mlxcel::text
