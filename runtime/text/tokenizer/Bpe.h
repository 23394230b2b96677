#pragma once

#include "runtime/text/tokenizer/Vocabulary.h"

#include <array>
#include <span>

namespace mlxcel::text {

struct BpeModel {
  Vocabulary vocabulary;
  /// In order of rank: entries 2i and 2i + 1 are the two halves of merge i.
  StringTable merges;
  /// SentencePiece's rule, for want of merges: the pair that spells the best token goes first.
  std::vector<float> scores;
  /// Tokens that no plain text may give, however it merges.
  std::vector<bool> isControl;
  bool byteFallback = false;
  bool ignoreMerges = false; // A word that is a token is taken whole.
  bool fuseUnknown = false;
  int32_t unknown = NoToken; // Without one, an unknown character is dropped.
};

/// Appends both halves of a merge that is written as "left right".
void addMerge(StringTable &merges, std::string_view merge);

/// Byte-pair encoding of one word, in time linear in its length.
class Bpe {
public:
  explicit Bpe(BpeModel model);

  /// Memory that is reused from word to word.
  struct Workspace {
    struct Node {
      int32_t id, previous, next;
    };
    struct Candidate {
      float rank;
      int32_t left, end, id;
    };
    struct Token {
      int32_t id;
      size_t end; // In symbols.
    };

    std::vector<int32_t> symbols;
    std::vector<Node> nodes;
    std::vector<Candidate> heap;
    std::vector<Token> tokens;
    std::string joined;
  };

  void encode(std::string_view spelling, Workspace &work, std::vector<int32_t> &ids) const;

  const Vocabulary &vocabulary() const { return model.vocabulary; }
  bool isControl(int32_t id) const {
    return id >= 0 && static_cast<size_t>(id) < model.isControl.size() && model.isControl[id];
  }

private:
  struct Merge {
    int32_t left = NoToken, right = NoToken, id = NoToken;
    float rank = 0;
  };

  int32_t findPlain(std::string_view spelling) const;
  size_t slotFor(int32_t left, int32_t right) const;
  Merge findMerge(int32_t left, int32_t right, Workspace &work) const;
  void splitIntoSymbols(std::string_view spelling, std::vector<int32_t> &symbols) const;
  void mergeAll(std::span<const int32_t> symbols, Workspace &work) const;

  BpeModel model;
  std::vector<Merge> mergeSlots;
  std::array<int32_t, 256> byteTokens;
  std::array<int32_t, 512> characterTokens; // Covers the byte-level alphabet.
};

} // namespace mlxcel::text
