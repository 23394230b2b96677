#include "runtime/server/completions/LogprobsJson.h"

#include "runtime/text/JsonFields.h"
#include "runtime/text/Tokenizer.h"
#include "runtime/text/Utf8.h"

#include <fmt/core.h>

#include <algorithm>

namespace mlxcel::server {
namespace {

/// JSON has no infinity. This is what OpenAI gives for it.
double finiteLogprob(float logprob) { return std::max(-9999.0f, logprob); }

/// A token that is only part of a character is spelt in escapes, so that no two look the same.
std::string spell(std::string_view piece) {
  if (text::validUtf8Prefix(piece) == piece.size())
    return std::string(piece);
  std::string text = "bytes:";
  for (unsigned char byte : piece)
    text += fmt::format("\\x{:02x}", byte);
  return text;
}

template <typename Item, typename Describe>
void writeArray(std::span<const Item> items, const TextSink &write, Describe describe) {
  write("[");
  for (const Item &item : items) {
    if (&item != items.data())
      write(",");
    write(text::compactJson(describe(item)));
  }
  write("]");
}

} // namespace

void writeChatLogprobs(std::span<const engine::TokenLogprobs> scores,
                       const text::Tokenizer &tokenizer, const TextSink &write) {
  const auto describe = [&](const engine::TokenLogprob &entry) {
    std::string_view piece = tokenizer.piece(entry.token);
    return Json{{"token", spell(piece)},
                {"logprob", finiteLogprob(entry.logprob)},
                {"bytes", std::vector<uint8_t>(piece.begin(), piece.end())}};
  };
  write(R"({"content":)");
  writeArray(scores, write, [&](const engine::TokenLogprobs &score) {
    Json entry = describe(score);
    Json &top = entry["top_logprobs"] = Json::array();
    for (const engine::TokenLogprob &other : score.top)
      top.push_back(describe(other));
    return entry;
  });
  write("}");
}

void writeTextLogprobs(std::span<const PlacedLogprobs> scores, const text::Tokenizer &tokenizer,
                       const TextSink &write) {
  write(R"({"tokens":)");
  writeArray(scores, write, [&](const auto &score) { return spell(tokenizer.piece(score.token)); });
  write(R"(,"token_logprobs":)");
  writeArray(scores, write, [](const PlacedLogprobs &score) {
    return score.isScored ? Json(finiteLogprob(score.logprob)) : Json();
  });
  write(R"(,"top_logprobs":)");
  writeArray(scores, write, [&](const PlacedLogprobs &score) {
    Json top = score.isScored ? Json::object() : Json();
    for (const engine::TokenLogprob &other : score.top)
      top.emplace(spell(tokenizer.piece(other.token)), finiteLogprob(other.logprob));
    if (score.isScored)
      top.emplace(spell(tokenizer.piece(score.token)), finiteLogprob(score.logprob));
    return top;
  });
  write(R"(,"text_offset":)");
  writeArray(scores, write, [](const PlacedLogprobs &score) { return score.offset; });
  write("}");
}

} // namespace mlxcel::server
