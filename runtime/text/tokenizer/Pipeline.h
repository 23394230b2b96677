// The steps that cut text into the words which BPE merges, after those of tokenizer.json.
#pragma once

#include "runtime/text/tokenizer/Pattern.h"

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace mlxcel::text {

/// Rewrites valid UTF-8.
using Normalizer = std::function<std::string(std::string_view)>;

Normalizer unicodeNormalizer(bool compose, bool compatibility);
Normalizer replaceNormalizer(Pattern pattern, std::string replacement);
Normalizer prependNormalizer(std::string prefix);

using WordSink = std::function<void(std::string_view)>;

/// Cuts a word into smaller ones. `isFirst` is set for the one at the start of the text.
using Splitter = std::function<void(std::string_view word, bool isFirst, const WordSink &)>;

/// What becomes of a match.
enum class SplitBehavior : uint8_t {
  Removed,
  Isolated,
  MergedWithPrevious,
  MergedWithNext,
  Contiguous,
};

Splitter patternSplitter(Pattern pattern, SplitBehavior behavior = SplitBehavior::Isolated,
                         bool invert = false);
Splitter digitSplitter(bool individually);
Splitter gpt2Splitter();

/// These cut nothing: they rewrite the word.
Splitter normalizingSplitter(Normalizer normalizer);
Splitter prefixSplitter(std::string prefix, bool firstOnly);

/// How SentencePiece spells a space.
constexpr std::string_view SpaceMark = "\xE2\x96\x81";

} // namespace mlxcel::text
