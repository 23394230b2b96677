#include "runtime/server/Choice.h"

#include "runtime/text/Tokenizer.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <random>
#include <utility>

namespace mlxcel::server {
namespace {

class ChatChoice final : public Choice {
public:
  ChatChoice(const text::Tokenizer &tokenizer, const engine::Request &settings,
             text::ReplyParser parser, bool allowsManyCalls)
      : tokenizer(tokenizer), parser(std::move(parser)), hasLogprobs(settings.logprobs),
        ignoresEos(settings.ignoreEos), allowsManyCalls(allowsManyCalls) {}

  void addToken(const engine::TokenEvent &event) override {
    reply.append(parser.push(event.text));
    bool endsReply = !ignoresEos && std::ranges::binary_search(tokenizer.eosIds(), event.token);
    if (event.logprobs && !endsReply)
      logprobs.push_back(*event.logprobs);
  }

  void finish(engine::FinishReason why) override {
    reply.append(parser.finish());
    bool hasCalls = calls || !reply.toolCalls.empty();
    reason = why == engine::FinishReason::Stop && hasCalls ? "tool_calls"
                                                           : engine::finishReasonName(why);
  }

  Json take(bool forStream) override {
    text::Reply news = std::exchange(reply, {});
    Json message = Json::object();
    if (!std::exchange(hasBegun, true))
      message = {{"role", "assistant"}, {"content", ""}};
    if (!news.content.empty())
      message["content"] = news.content;
    else if (!forStream && !news.toolCalls.empty())
      message["content"] = nullptr;
    if (!news.reasoning.empty())
      message["reasoning_content"] = news.reasoning;
    for (const text::ToolCall &call : news.toolCalls)
      if (allowsManyCalls || !calls)
        message["tool_calls"].push_back(describe(call, forStream));
    if (message.empty() && logprobs.empty() && reason.is_null())
      return nullptr;
    return {{forStream ? "delta" : "message", std::move(message)}, {"finish_reason", reason}};
  }

  void takeLogprobs(const TextSink &write) override {
    hasLogprobs ? writeChatLogprobs(std::exchange(logprobs, {}), tokenizer, write) : write("null");
  }

private:
  Json describe(const text::ToolCall &call, bool withIndex) {
    Json entry = {{"id", randomId("call_")},
                  {"type", "function"},
                  {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
    if (withIndex)
      entry["index"] = calls;
    ++calls;
    return entry;
  }

  const text::Tokenizer &tokenizer;
  text::ReplyParser parser;
  bool hasLogprobs, ignoresEos, allowsManyCalls;
  bool hasBegun = false;
  int calls = 0;
  text::Reply reply;
  std::vector<engine::TokenLogprobs> logprobs;
  Json reason;
};

class TextChoice final : public Choice {
public:
  TextChoice(const text::Tokenizer &tokenizer, const engine::Request &settings, const Echo &echo)
      : tokenizer(tokenizer), hasLogprobs(settings.logprobs), text(echo.text) {
    if (!hasLogprobs || echo.tokens.empty())
      return;
    addScore({{echo.tokens[0]}}, echo.text.starts_with(tokenizer.piece(echo.tokens[0])));
    logprobs.back().isScored = false;
  }

  void addPromptScores(const std::vector<engine::TokenLogprobs> &scores) override {
    for (const engine::TokenLogprobs &score : scores)
      addScore(score);
  }

  void addToken(const engine::TokenEvent &event) override {
    text += event.text;
    if (event.logprobs)
      addScore(*event.logprobs);
  }

  void finish(engine::FinishReason why) override { reason = engine::finishReasonName(why); }

  Json take(bool) override {
    if (text.empty() && logprobs.empty() && reason.is_null())
      return nullptr;
    return {{"text", std::exchange(text, {})}, {"finish_reason", reason}};
  }

  void takeLogprobs(const TextSink &write) override {
    hasLogprobs ? writeTextLogprobs(std::exchange(logprobs, {}), tokenizer, write) : write("null");
  }

private:
  /// A BOS that the tokenizer added is not in the text.
  void addScore(const engine::TokenLogprobs &score, bool isInText = true) {
    logprobs.push_back({score, offset});
    if (isInText || !tokenizer.isControl(score.token))
      offset += std::ranges::count_if(tokenizer.piece(score.token),
                                      [](char byte) { return (byte & 0xC0) != 0x80; });
  }

  const text::Tokenizer &tokenizer;
  bool hasLogprobs;
  std::string text;
  size_t offset = 0; // In characters.
  std::vector<PlacedLogprobs> logprobs;
  Json reason;
};

} // namespace

std::unique_ptr<Choice> makeChatChoice(const text::Tokenizer &tokenizer,
                                       const engine::Request &settings,
                                       const text::ReplyParser &parser, bool allowsManyCalls) {
  return std::make_unique<ChatChoice>(tokenizer, settings, parser, allowsManyCalls);
}

std::unique_ptr<Choice> makeTextChoice(const text::Tokenizer &tokenizer,
                                       const engine::Request &settings, const Echo &echo) {
  return std::make_unique<TextChoice>(tokenizer, settings, echo);
}

std::string randomId(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

} // namespace mlxcel::server
