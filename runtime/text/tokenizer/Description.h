// A tokenizer as data, read from either kind of checkpoint.
#pragma once

#include "runtime/support/File.h"
#include "runtime/text/tokenizer/AddedTokens.h"
#include "runtime/text/tokenizer/Bpe.h"
#include "runtime/text/tokenizer/Pipeline.h"

namespace mlxcel {
class Checkpoint;
} // namespace mlxcel

namespace mlxcel::text {

struct TokenizerDescription {
  BpeModel model; // Its vocabulary holds the added tokens too.
  std::vector<AddedToken> added;
  std::vector<Normalizer> normalizers;
  std::vector<Splitter> splitters;
  std::vector<int32_t> prefix, suffix; // BOS and the like.

  /// Tokens are spelt in the byte-level alphabet. Else they are text, with `SpaceMark` for a space.
  bool byteLevel = false;
  bool stripsFirstSpace = false; // Decoding drops the space that encoding adds.
};

TokenizerDescription readTokenizerJson(const Path &path);
TokenizerDescription readGgufTokenizer(const Checkpoint &checkpoint);

} // namespace mlxcel::text
