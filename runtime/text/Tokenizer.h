#pragma once

#include "runtime/text/MarkedText.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mlxcel {
class Checkpoint;
} // namespace mlxcel

namespace mlxcel::text {

/// BPE from a tokenizer.json or a GGUF's vocabulary. Any number of threads may share one.
class Tokenizer {
public:
  /// Keeps no reference to the checkpoint. One without a vocabulary gives an empty tokenizer, which
  /// still knows `eosIds`, decodes every id to nothing, and fails to encode.
  explicit Tokenizer(const Checkpoint &checkpoint);
  ~Tokenizer();

  int32_t size() const;
  bool empty() const { return size() == 0; }

  /// Raw text: control tokens are found anywhere. `addSpecial` adds BOS and the like.
  std::vector<int32_t> encode(std::string_view text, bool addSpecial = true) const;
  /// As `encode`, but a text that spells out its own BOS does not get a second.
  std::vector<int32_t> encodePrompt(std::string_view text) const;
  /// A rendered chat: nothing is added, and control tokens are found only in the template's spans.
  std::vector<int32_t> encode(const MarkedText &text) const;

  /// A token's bytes, which may be part of a character. Empty for an id outside the vocabulary.
  std::string_view piece(int32_t id) const;
  /// Valid UTF-8, with control tokens spelt out. `TextStream` gives the text of a reply.
  std::string decode(std::span<const int32_t> ids) const;

  std::optional<int32_t> findAdded(std::string_view text) const;
  bool isControl(int32_t id) const;
  /// Whether it is a control token that a reply's text leaves out. Its markup stays in.
  bool isHidden(int32_t id) const;
  /// Whether the chat format closes a message with this token.
  bool endsTurn(int32_t id) const;
  /// Every id that ends a reply, from the configs, the tokenizer and the chat format. Sorted.
  const std::vector<int32_t> &eosIds() const;

private:
  struct Parts;
  std::unique_ptr<const Parts> parts;
};

} // namespace mlxcel::text
