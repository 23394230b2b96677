#include "runtime/server/completions/Choice.h"

#include "runtime/server/ReplyWriter.h"
#include "runtime/text/Tokenizer.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

namespace mlxcel::server {
namespace {

class ChatChoice final : public Choice {
public:
  ChatChoice(const text::Tokenizer &tokenizer, const engine::Request &settings,
             const ChatShape &shape)
      : tokenizer(tokenizer), reader(shape), hasLogprobs(settings.logprobs),
        ignoresEos(settings.ignoreEos) {}

  void addToken(const engine::TokenEvent &event) override {
    reply.append(reader.add(event));
    bool endsReply = !ignoresEos && std::ranges::binary_search(tokenizer.eosIds(), event.token);
    if (event.logprobs && !endsReply)
      logprobs.push_back(*event.logprobs);
  }

  void finish(const engine::Completion &end) override {
    reply.append(reader.finish(end));
    // Clients run a call after "stop" too, and take only "length" to mean that it is cut short.
    const auto ending = reader.endsInCall() ? engine::FinishReason::Length : end.reason;
    const bool hasCalled = ending == engine::FinishReason::Stop && reader.hasWholeCalls();
    reason = hasCalled ? "tool_calls" : engine::finishReasonName(ending);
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
    if (call.name.empty())
      return {{"index", calls - 1}, {"function", {{"arguments", call.arguments}}}};
    Json entry = {{"id", randomId("call_")},
                  {"type", "function"},
                  {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
    if (withIndex)
      entry["index"] = calls;
    ++calls;
    return entry;
  }

  const text::Tokenizer &tokenizer;
  ChatReply reader;
  bool hasLogprobs, ignoresEos;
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

  void finish(const engine::Completion &end) override {
    reason = engine::finishReasonName(end.reason);
  }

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
                                       const engine::Request &settings, const ChatShape &shape) {
  return std::make_unique<ChatChoice>(tokenizer, settings, shape);
}

std::unique_ptr<Choice> makeTextChoice(const text::Tokenizer &tokenizer,
                                       const engine::Request &settings, const Echo &echo) {
  return std::make_unique<TextChoice>(tokenizer, settings, echo);
}

} // namespace mlxcel::server
