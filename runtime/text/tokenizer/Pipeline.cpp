#include "runtime/text/tokenizer/Pipeline.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"
#include "runtime/text/Utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>
#include <vector>

namespace mlxcel::text {
namespace {

int combiningClass(int32_t code) { return utf8proc_get_property(code)->combining_class; }

/// utf8proc_map would do, but it orders a run of combining marks in quadratic time.
void appendNormalized(std::string &result, std::string_view text, utf8proc_option_t options,
                      std::vector<int32_t> &codes) {
  codes.clear();
  while (!text.empty()) {
    Utf8Character next = readUtf8(text);
    text.remove_prefix(next.size);
    int32_t parts[18]; // The longest decomposition, that of U+FDFA.
    auto count = utf8proc_decompose_char(next.code, parts, std::size(parts), options, nullptr);
    if (count < 0 || count > std::ssize(parts))
      fail("cannot normalize U+{:04X}", static_cast<uint32_t>(next.code));
    codes.insert(codes.end(), parts, parts + count);
  }
  for (auto run = codes.begin(); run != codes.end();) {
    run = std::find_if(run, codes.end(), combiningClass);
    auto end = std::find_if_not(run, codes.end(), combiningClass);
    if (!std::ranges::is_sorted(run, end, {}, combiningClass)) {
      std::map<int, std::vector<int32_t>> byClass;
      std::for_each(run, end, [&](int32_t mark) { byClass[combiningClass(mark)].push_back(mark); });
      for (const auto &entry : byClass)
        run = std::ranges::copy(entry.second, run).out;
    }
    run = end;
  }
  // utf8proc 2.8 swallows U+11A7 after a Hangul syllable. It joins nothing, so cut before it.
  for (auto part = codes.begin(); part != codes.end();) {
    auto end = std::find(part + 1, codes.end(), 0x11A7);
    std::for_each_n(part, utf8proc_normalize_utf32(&*part, end - part, options),
                    [&](int32_t code) { appendUtf8(result, code); });
    part = end;
  }
}

/// Joins the pieces of a split as its behavior says.
class PieceJoiner {
public:
  PieceJoiner(std::string_view word, SplitBehavior behavior, const WordSink &sink)
      : word(word), behavior(behavior), sink(sink) {}

  /// The piece runs from the end of the last one to `pieceEnd`.
  void add(size_t pieceEnd, bool isMatch) {
    if (pieceEnd == end)
      return;
    if (!continuesWord(isMatch))
      flush();
    end = pieceEnd;
    if (isMatch && behavior == SplitBehavior::Removed)
      begin = end;
    afterMatch = isMatch;
  }

  void flush() {
    if (begin < end)
      sink(word.substr(begin, end - begin));
    begin = end;
  }

private:
  bool continuesWord(bool isMatch) const {
    switch (behavior) {
    case SplitBehavior::MergedWithPrevious:
      return isMatch && !afterMatch;
    case SplitBehavior::MergedWithNext:
      return afterMatch && !isMatch;
    case SplitBehavior::Contiguous:
      return isMatch == afterMatch;
    default:
      return false;
    }
  }

  std::string_view word;
  SplitBehavior behavior;
  const WordSink &sink;
  size_t begin = 0, end = 0;
  bool afterMatch = false;
};

} // namespace

Normalizer unicodeNormalizer(bool compose, bool compatibility) {
  auto options = static_cast<utf8proc_option_t>( // NOLINT(*EnumCastOutOfRange): they are flags.
      UTF8PROC_STABLE | (compose ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
      (compatibility ? UTF8PROC_COMPAT : 0));
  return [options](std::string_view text) {
    auto isAscii = [](char byte) { return (byte & 0x80) == 0; };
    std::string result;
    std::vector<int32_t> codes;
    // ASCII is normal as it is, but for a last letter that the marks after it may join.
    for (auto at = text.begin(); at != text.end();) {
      auto begin = std::find_if_not(at, text.end(), isAscii);
      auto end = std::find_if(begin, text.end(), isAscii);
      begin -= begin != at;
      result.append(at, begin);
      appendNormalized(result, {begin, end}, options, codes);
      at = end;
    }
    return result;
  };
}

Normalizer replaceNormalizer(Pattern pattern, std::string replacement) {
  return
      [pattern = std::move(pattern), replacement = std::move(replacement)](std::string_view text) {
        std::string result;
        size_t copied = 0;
        pattern.forEachMatch(text, [&](size_t begin, size_t end) {
          result.append(text.substr(copied, begin - copied)).append(replacement);
          copied = end;
        });
        result += text.substr(copied);
        return result;
      };
}

Normalizer prependNormalizer(std::string prefix) {
  return [prefix = std::move(prefix)](std::string_view text) {
    return text.empty() ? std::string() : prefix + std::string(text);
  };
}

Splitter patternSplitter(Pattern pattern, SplitBehavior behavior, bool invert) {
  return [=, pattern = std::move(pattern)](std::string_view word, bool, const WordSink &sink) {
    PieceJoiner joiner(word, behavior, sink);
    pattern.forEachMatch(word, [&](size_t begin, size_t end) {
      joiner.add(begin, invert);
      joiner.add(end, !invert);
    });
    joiner.add(word.size(), invert);
    joiner.flush();
  };
}

Splitter digitSplitter(bool individually) {
  return patternSplitter(Pattern::regex(individually ? R"(\p{N})" : R"(\p{N}+)"));
}

Splitter gpt2Splitter() {
  return patternSplitter(Pattern::regex(
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"));
}

Splitter normalizingSplitter(Normalizer normalizer) {
  return [normalizer = std::move(normalizer)](std::string_view word, bool, const WordSink &sink) {
    sink(normalizer(word));
  };
}

Splitter prefixSplitter(std::string prefix, bool firstOnly) {
  return
      [=, prefix = std::move(prefix)](std::string_view word, bool isFirst, const WordSink &sink) {
        if (word.starts_with(prefix) || (firstOnly && !isFirst))
          sink(word);
        else
          sink(prefix + std::string(word));
      };
}

} // namespace mlxcel::text
