// Small tokenizers, written in both formats.
#pragma once

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/text/ChatTemplate.h"
#include "runtime/text/Tokenizer.h"
#include "runtime/text/tokenizer/Vocabulary.h"
#include "tests/checkpoint/Samples.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace mlxcel::text {

inline Json operator""_parsed(const char *text, size_t size) {
  return parseJson({text, size}, "the test");
}

/// Ids 0 to 255 are the bytes. Each merge and each added token takes the next.
class ToyModel {
public:
  enum Type : uint8_t { Normal = 1, Control = 3, UserDefined = 4, Byte = 6 };

  explicit ToyModel(bool byteLevel = true) : byteLevel(byteLevel) {
    for (int byte = 0; byte < 256; ++byte)
      byteLevel ? add(std::string(1, static_cast<char>(byte)))
                : add(fmt::format("<0x{:02X}>", byte), Byte);
    json["model"] = {{"type", "BPE"}, {"byte_fallback", !byteLevel}};
    if (byteLevel)
      json["pre_tokenizer"] = {{"type", "ByteLevel"}, {"use_regex", true}};
    else
      json["normalizer"] =
          R"({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})"_parsed;
  }

  int32_t add(const std::string &text, Type type = Normal) {
    std::string spelling = type == Normal ? spell(text) : text;
    auto id = static_cast<int32_t>(std::ranges::find(tokens, spelling) - tokens.begin());
    if (id == std::ssize(tokens)) {
      tokens.push_back(spelling);
      types.push_back(type);
    }
    return id;
  }

  int32_t merge(const std::string &left, const std::string &right) {
    add(left);
    add(right);
    merges.emplace_back(spell(left), spell(right));
    return add(left + right);
  }

  void write(const std::string &name, const std::string &bytes) {
    publishFile(folder.path() / name, bytes);
  }

  Checkpoint asFolder(bool mergesAsPairs = true) {
    Json file = json;
    for (size_t id = 0; id < tokens.size(); ++id) {
      if (types[id] == Control || types[id] == UserDefined)
        file["added_tokens"].push_back(
            {{"id", id}, {"content", tokens[id]}, {"special", types[id] == Control}});
      else
        file["model"]["vocab"][tokens[id]] = id;
    }
    for (const auto &[left, right] : merges)
      file["model"]["merges"].push_back(mergesAsPairs ? Json::array({left, right})
                                                      : Json(left + " " + right));
    write("tokenizer.json", file.dump());
    return Checkpoint(folder.path());
  }

  Checkpoint asGguf(const std::string &model, const std::string &pre = "",
                    std::vector<std::string> entries = {}) {
    using namespace samples;
    std::string spellings, kinds, scores, pairs;
    for (size_t id = 0; id < tokens.size(); ++id) {
      spellings += ggufString(tokens[id]);
      kinds += bytesOf<int32_t>(types[id]);
      scores += bytesOf(-static_cast<float>(id));
    }
    for (const auto &[left, right] : merges)
      pairs += ggufString(left + " " + right);
    entries.insert(entries.end(), {ggufEntry("tokenizer.ggml.model", 8, ggufString(model)),
                                   ggufEntry("tokenizer.ggml.pre", 8, ggufString(pre)),
                                   ggufEntry("tokenizer.ggml.add_space_prefix", 7, bytesOf(false)),
                                   ggufArray("tokenizer.ggml.tokens", 8, tokens.size(), spellings),
                                   ggufArray("tokenizer.ggml.token_type", 5, tokens.size(), kinds),
                                   ggufArray("tokenizer.ggml.scores", 6, tokens.size(), scores),
                                   ggufArray("tokenizer.ggml.merges", 8, merges.size(), pairs)});
    write("toy.gguf", gguf(entries, {}));
    return Checkpoint(folder.path() / "toy.gguf");
  }

  Json json; // The pipeline of tokenizer.json.
  TemporaryFolder folder;

private:
  std::string spell(const std::string &text) const {
    std::string spelling;
    appendByteLevel(spelling, text);
    return byteLevel ? spelling : text;
  }

  bool byteLevel;
  std::vector<std::string> tokens;
  std::vector<Type> types;
  std::vector<std::pair<std::string, std::string>> merges;
};

/// The tokens' texts, with a bar between them.
inline std::string cut(const Tokenizer &tokenizer, const std::vector<int32_t> &ids) {
  std::string text;
  for (const int32_t &id : ids)
    text.append(&id == ids.data() ? "" : "|").append(tokenizer.piece(id));
  return text;
}

inline std::string cut(const Tokenizer &tokenizer, std::string_view text) {
  return cut(tokenizer, tokenizer.encode(text));
}

} // namespace mlxcel::text
