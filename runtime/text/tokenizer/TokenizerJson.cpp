// Reads Hugging Face's tokenizer.json. A step that is not implemented is refused by name.
#include "runtime/support/JsonBuilder.h"
#include "runtime/text/JsonFields.h"
#include "runtime/text/tokenizer/Description.h"

namespace mlxcel::text {
namespace {

/// Keeps `model.vocab` and `model.merges`, which are nearly all of the file, out of the tree.
class TableReader : public JsonBuilder {
public:
  explicit TableReader(std::string_view name) : JsonBuilder(name, false) {}

  StringTable spellings, merges;

  bool start_object(size_t size) { return enter() || JsonBuilder::start_object(size); }
  bool start_array(size_t size) { return enter() || JsonBuilder::start_array(size); }
  bool end_object() { return leave() || JsonBuilder::end_object(); }
  bool end_array() { return leave() || JsonBuilder::end_array(); }

  bool key(std::string &name) {
    lastKey = name;
    if (depth == 1)
      inModel = name == "model";
    return table != Table::None || JsonBuilder::key(name);
  }

  bool number_unsigned(uint64_t value) {
    if (table == Table::Vocabulary)
      spellings.set(static_cast<int64_t>(value), lastKey);
    return table != Table::None || JsonBuilder::number_unsigned(value);
  }

  bool string(std::string &value) {
    if (table == Table::Merges && depth == TableDepth)
      addMerge(merges, value);
    else if (table == Table::Merges)
      merges.set(merges.size(), value);
    return table != Table::None || JsonBuilder::string(value);
  }

  bool null() { return table != Table::None || JsonBuilder::null(); }
  bool boolean(bool value) { return table != Table::None || JsonBuilder::boolean(value); }
  bool number_integer(int64_t value) {
    return table != Table::None || JsonBuilder::number_integer(value);
  }
  bool number_float(double value, const std::string &text) {
    return table != Table::None || JsonBuilder::number_float(value, text);
  }

private:
  enum class Table : uint8_t { None, Vocabulary, Merges };
  static constexpr size_t TableDepth = 3;

  /// These two say whether the container is in a table. The tree has null in a table's place.
  bool enter() {
    if (++depth == TableDepth && inModel && (lastKey == "vocab" || lastKey == "merges")) {
      JsonBuilder::null();
      table = lastKey == "vocab" ? Table::Vocabulary : Table::Merges;
    }
    return table != Table::None;
  }

  bool leave() {
    if (merges.size() % 2)
      fail("merge {} of the tokenizer is not a pair", merges.size() / 2);
    bool wasInTable = table != Table::None;
    if (depth-- == TableDepth)
      table = Table::None;
    return wasInTable;
  }

  Table table = Table::None;
  size_t depth = 0;
  bool inModel = false;
  std::string lastKey;
};

bool flag(const Json &step, std::string_view key, bool otherwise = false) {
  const Json &value = jsonMember(step, key);
  return value.is_boolean() ? value.get<bool>() : otherwise;
}

int32_t tokenId(const Json &value) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() >= StringTable::MaxSize)
    fail("expected a token id below {}, found {}", StringTable::MaxSize, value.dump());
  return value.get<int32_t>();
}

/// Calls `read` with each step and its type, through any `Sequence`.
void forEachStep(const Json &step, std::string_view listKey,
                 const std::function<void(const Json &, std::string_view)> &read) {
  std::string_view type = textMember(step, "type");
  if (type == "Sequence")
    for (const Json &inner : jsonMember(step, listKey))
      forEachStep(inner, listKey, read);
  else if (!step.is_null())
    read(step, type);
}

Pattern readPattern(const Json &step) {
  const Json &pattern = jsonMember(step, "pattern");
  return pattern.contains("Regex") ? Pattern::regex(textMember(pattern, "Regex"))
                                   : Pattern::literal(textMember(pattern, "String"));
}

Normalizer readNormalizer(const Json &step, std::string_view type) {
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD")
    return unicodeNormalizer(type.back() == 'C', type[2] == 'K');
  if (type == "Replace")
    return replaceNormalizer(readPattern(step), std::string(textMember(step, "content")));
  if (type == "Prepend")
    return prependNormalizer(std::string(textMember(step, "prepend")));
  fail("the normalizer '{}' is not supported", type);
}

SplitBehavior readBehavior(std::string_view name) {
  constexpr std::string_view Names[] = {"Removed", "Isolated", "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous"};
  for (size_t i = 0; i < std::size(Names); ++i)
    if (name == Names[i])
      return static_cast<SplitBehavior>(i);
  fail("the split behavior '{}' is not supported", name);
}

void readPreTokenizer(const Json &step, std::string_view type, TokenizerDescription &tokenizer) {
  auto &splitters = tokenizer.splitters;
  if (tokenizer.byteLevel)
    fail("the pre-tokenizer '{}' is not supported after 'ByteLevel'", type);
  if (type == "Split") {
    splitters.push_back(patternSplitter(
        readPattern(step), readBehavior(textMember(step, "behavior")), flag(step, "invert")));
  } else if (type == "Digits") {
    splitters.push_back(digitSplitter(flag(step, "individual_digits")));
  } else if (type == "ByteLevel") {
    tokenizer.byteLevel = true;
    if (flag(step, "add_prefix_space"))
      splitters.push_back(prefixSplitter(" ", false));
    if (flag(step, "use_regex", true))
      splitters.push_back(gpt2Splitter());
  } else if (type == "Metaspace") {
    std::string mark(textMember(step, "replacement"));
    std::string_view scheme = textMember(step, "prepend_scheme");
    splitters.push_back(normalizingSplitter(replaceNormalizer(Pattern::literal(" "), mark)));
    if (scheme != "never" && flag(step, "add_prefix_space", true))
      splitters.push_back(prefixSplitter(mark, scheme == "first"));
    if (flag(step, "split", true))
      splitters.push_back(patternSplitter(Pattern::literal(mark), SplitBehavior::MergedWithNext));
  } else {
    fail("the pre-tokenizer '{}' is not supported", type);
  }
}

void readPostProcessor(const Json &step, std::string_view type, TokenizerDescription &tokenizer) {
  if (type == "ByteLevel") // It only moves offsets.
    return;
  if (type != "TemplateProcessing")
    fail("the post-processor '{}' is not supported", type);
  std::vector<int32_t> *side = &tokenizer.prefix;
  for (const Json &item : jsonMember(step, "single")) {
    if (item.contains("Sequence")) {
      side = &tokenizer.suffix;
      continue;
    }
    std::string_view name = textMember(jsonMember(item, "SpecialToken"), "id");
    for (const Json &id : jsonMember(jsonMember(jsonMember(step, "special_tokens"), name), "ids"))
      side->push_back(tokenId(id));
  }
}

void readDecoder(const Json &step, std::string_view type, TokenizerDescription &tokenizer) {
  if (type == "Strip")
    tokenizer.stripsFirstSpace =
        textMember(step, "content") == " " && jsonMember(step, "start") == 1;
  else if (type == "Metaspace")
    tokenizer.stripsFirstSpace = textMember(step, "prepend_scheme") != "never";
  else if (type == "Replace" && textMember(jsonMember(step, "pattern"), "String") != SpaceMark)
    fail("the decoder 'Replace' is supported only for U+2581");
  else if (type != "Replace" && type != "ByteLevel" && type != "ByteFallback" && type != "Fuse")
    fail("the decoder '{}' is not supported", type);
}

TokenizerDescription describe(const Json &file, TableReader &tables) {
  const Json &model = jsonMember(file, "model");
  if (std::string_view type = textMember(model, "type"); !type.empty() && type != "BPE")
    fail("the tokenizer model '{}' is not supported, only BPE", type);
  for (const char *affix : {"continuing_subword_prefix", "end_of_word_suffix"})
    if (!textMember(model, affix).empty())
      fail("'{}' is not supported", affix);
  if (!tables.spellings.size())
    fail("'model.vocab' is missing or empty");

  TokenizerDescription tokenizer;
  for (const Json &entry : jsonMember(file, "added_tokens")) {
    AddedToken token{.text = std::string(textMember(entry, "content")),
                     .id = tokenId(jsonMember(entry, "id")),
                     .isControl = flag(entry, "special"),
                     .normalized = flag(entry, "normalized"),
                     .stripsLeft = flag(entry, "lstrip"),
                     .stripsRight = flag(entry, "rstrip"),
                     .singleWord = flag(entry, "single_word")};
    tables.spellings.set(token.id, token.text);
    tokenizer.added.push_back(std::move(token));
  }
  tokenizer.model = {.vocabulary = Vocabulary(std::move(tables.spellings)),
                     .merges = std::move(tables.merges),
                     .byteFallback = flag(model, "byte_fallback"),
                     .ignoreMerges = flag(model, "ignore_merges"),
                     .fuseUnknown = flag(model, "fuse_unk")};
  tokenizer.model.unknown = tokenizer.model.vocabulary.find(textMember(model, "unk_token"));

  forEachStep(jsonMember(file, "normalizer"), "normalizers", [&](const Json &step, auto type) {
    tokenizer.normalizers.push_back(readNormalizer(step, type));
  });
  forEachStep(jsonMember(file, "pre_tokenizer"), "pretokenizers",
              [&](const Json &step, auto type) { readPreTokenizer(step, type, tokenizer); });
  forEachStep(jsonMember(file, "post_processor"), "processors",
              [&](const Json &step, auto type) { readPostProcessor(step, type, tokenizer); });
  forEachStep(jsonMember(file, "decoder"), "decoders",
              [&](const Json &step, auto type) { readDecoder(step, type, tokenizer); });
  return tokenizer;
}

} // namespace

TokenizerDescription readTokenizerJson(const Path &path) {
  TableReader tables(path.native());
  Json file = JsonBuilder::parse(readTextFile(path), tables);
  try {
    return describe(file, tables);
  } catch (const Error &error) {
    fail("{}: {}", path.string(), error.what());
  }
}

} // namespace mlxcel::text
