#include "runtime/server/Choice.h"

#include "runtime/text/Tokenizer.h"
#include "runtime/text/Utf8.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <random>
#include <utility>

namespace mlxcel {
namespace {

/// JSON has no infinity. This is what OpenAI gives for it.
double finiteLogprob(float logprob) { return std::max(-9999.0f, logprob); }

/// A token that is only part of a character is spelt in escapes, so that no two look the same.
std::string spell(std::string_view piece) {
  if (validUtf8Prefix(piece) == piece.size())
    return std::string(piece);
  std::string text = "bytes:";
  for (unsigned char byte : piece)
    text += fmt::format("\\x{:02x}", byte);
  return text;
}

class ChatChoice final : public Choice {
public:
  ChatChoice(const Tokenizer &tokenizer, const Request &settings, ReplyParser parser,
             bool allowsManyCalls)
      : tokenizer(tokenizer), parser(std::move(parser)), hasLogprobs(settings.logprobs),
        ignoresEos(settings.ignoreEos), allowsManyCalls(allowsManyCalls) {}

  void addToken(const TokenEvent &event) override {
    reply.append(parser.push(event.text));
    bool endsReply = !ignoresEos && std::ranges::binary_search(tokenizer.eosIds(), event.token);
    if (!event.logprobs || endsReply)
      return;
    Json entry = describe(*event.logprobs);
    Json &top = entry["top_logprobs"] = Json::array();
    for (const TokenLogprob &other : event.logprobs->top)
      top.push_back(describe(other));
    logprobs.push_back(std::move(entry));
  }

  void finish(FinishReason why) override {
    reply.append(parser.finish());
    bool hasCalls = calls || !reply.toolCalls.empty();
    reason = why == FinishReason::Stop && hasCalls ? "tool_calls" : finishReasonName(why);
  }

  Json take(bool forStream) override {
    Reply news = std::exchange(reply, {});
    Json message = Json::object();
    if (!std::exchange(hasBegun, true))
      message = {{"role", "assistant"}, {"content", ""}};
    if (!news.content.empty())
      message["content"] = news.content;
    else if (!forStream && !news.toolCalls.empty())
      message["content"] = nullptr;
    if (!news.reasoning.empty())
      message["reasoning_content"] = news.reasoning;
    for (const ToolCall &call : news.toolCalls)
      if (allowsManyCalls || !calls)
        message["tool_calls"].push_back(describe(call, forStream));
    if (message.empty() && logprobs.empty() && reason.is_null())
      return nullptr;
    Json scores;
    if (hasLogprobs)
      scores["content"] = std::exchange(logprobs, Json::array());
    return {{forStream ? "delta" : "message", std::move(message)},
            {"logprobs", std::move(scores)},
            {"finish_reason", reason}};
  }

private:
  Json describe(const TokenLogprob &entry) const {
    std::string_view piece = tokenizer.piece(entry.token);
    return {{"token", spell(piece)},
            {"logprob", finiteLogprob(entry.logprob)},
            {"bytes", std::vector<uint8_t>(piece.begin(), piece.end())}};
  }

  Json describe(const ToolCall &call, bool withIndex) {
    Json entry = {{"id", randomId("call_")},
                  {"type", "function"},
                  {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
    if (withIndex)
      entry["index"] = calls;
    ++calls;
    return entry;
  }

  const Tokenizer &tokenizer;
  ReplyParser parser;
  bool hasLogprobs, ignoresEos, allowsManyCalls;
  bool hasBegun = false;
  int calls = 0;
  Reply reply;
  Json logprobs = Json::array();
  Json reason;
};

class TextChoice final : public Choice {
public:
  TextChoice(const Tokenizer &tokenizer, const Request &settings, const Echo &echo)
      : tokenizer(tokenizer), hasLogprobs(settings.logprobs), text(echo.text) {
    clearLogprobs();
    if (hasLogprobs && !echo.tokens.empty()) // Nothing predicts the first token.
      addEntry(echo.tokens[0], nullptr, nullptr,
               echo.text.starts_with(tokenizer.piece(echo.tokens[0])));
  }

  void addPromptScores(const std::vector<TokenLogprobs> &scores) override {
    for (const TokenLogprobs &score : scores)
      addScore(score);
  }

  void addToken(const TokenEvent &event) override {
    text += event.text;
    if (event.logprobs)
      addScore(*event.logprobs);
  }

  void finish(FinishReason why) override { reason = finishReasonName(why); }

  Json take(bool) override {
    if (text.empty() && logprobs["tokens"].empty() && reason.is_null())
      return nullptr;
    Json choice = {{"text", std::exchange(text, {})},
                   {"logprobs", hasLogprobs ? std::move(logprobs) : Json()},
                   {"finish_reason", reason}};
    clearLogprobs();
    return choice;
  }

private:
  void clearLogprobs() {
    for (const char *column : {"tokens", "token_logprobs", "top_logprobs", "text_offset"})
      logprobs[column] = Json::array();
  }

  void addScore(const TokenLogprobs &score) {
    Json top = Json::object();
    for (const TokenLogprob &other : score.top)
      top.emplace(spell(tokenizer.piece(other.token)), finiteLogprob(other.logprob));
    addEntry(score.token, finiteLogprob(score.logprob), std::move(top), true);
  }

  /// A BOS that the tokenizer added is not in the text.
  void addEntry(int32_t token, Json logprob, Json top, bool isInText) {
    std::string_view piece = tokenizer.piece(token);
    logprobs["tokens"].push_back(spell(piece));
    logprobs["token_logprobs"].push_back(std::move(logprob));
    logprobs["top_logprobs"].push_back(std::move(top));
    logprobs["text_offset"].push_back(offset);
    if (isInText || !tokenizer.isControl(token))
      offset += std::ranges::count_if(piece, [](char byte) { return (byte & 0xC0) != 0x80; });
  }

  const Tokenizer &tokenizer;
  bool hasLogprobs;
  std::string text;
  size_t offset = 0; // In characters.
  Json logprobs, reason;
};

} // namespace

std::unique_ptr<Choice> makeChatChoice(const Tokenizer &tokenizer, const Request &settings,
                                       const ReplyParser &parser, bool allowsManyCalls) {
  return std::make_unique<ChatChoice>(tokenizer, settings, parser, allowsManyCalls);
}

std::unique_ptr<Choice> makeTextChoice(const Tokenizer &tokenizer, const Request &settings,
                                       const Echo &echo) {
  return std::make_unique<TextChoice>(tokenizer, settings, echo);
}

std::string randomId(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

} // namespace mlxcel
