#include "runtime/server/messages/MessagesWriter.h"

#include "runtime/server/BlockWriter.h"
#include "runtime/server/Errors.h"
#include "runtime/text/JsonFields.h"

namespace mlxcel::server {
namespace {

/// Clients need one on each thought, and only Anthropic could check it.
constexpr std::string_view Signature = "unsigned";

class MessagesWriter final : public BlockWriter {
public:
  MessagesWriter(const Job &job, const std::string &modelName, HttpResponse &response)
      : BlockWriter(response, job.streams, job.chat.value()), maxTokens(job.settings.maxTokens),
        message({{"id", randomId("msg_")},
                 {"type", "message"},
                 {"role", "assistant"},
                 {"model", modelName},
                 {"content", Json::array()},
                 {"stop_reason", nullptr},
                 {"stop_sequence", nullptr},
                 {"usage", counts({.promptTokens = std::ssize(job.prompts[0].tokens)})}}) {}

  void refuseLongPrompt(const engine::PromptTooLong &error) override {
    throw HttpError(400, fmt::format("prompt is too long: {} tokens > {} maximum", error.tokens,
                                     error.context));
  }

private:
  static Json counts(const Usage &usage) {
    return {{"input_tokens", usage.promptTokens - usage.cachedTokens},
            {"cache_creation_input_tokens", 0},
            {"cache_read_input_tokens", usage.cachedTokens},
            {"output_tokens", usage.newTokens}};
  }

  void emit(const Json &event) {
    if (streams)
      putEvent(event);
  }

  void emitDelta(const char *type, const char *key, std::string_view text) {
    emit({{"type", "content_block_delta"},
          {"index", message["content"].size() - 1},
          {"delta", {{"type", type}, {key, text}}}});
  }

  void begin() override { emit({{"type", "message_start"}, {"message", message}}); }

  void open(const Block &block) override {
    Json empty = {{"type", "text"}, {"text", ""}};
    if (block.kind == Block::Thought)
      empty = {{"type", "thinking"}, {"thinking", ""}, {"signature", ""}};
    else if (block.kind == Block::Call)
      empty = {{"type", "tool_use"},
               {"id", randomId("toolu_")},
               {"name", block.name},
               {"input", Json::object()}};
    emit({{"type", "content_block_start"},
          {"index", message["content"].size()},
          {"content_block", empty}});
    message["content"].push_back(std::move(empty));
  }

  void extend(const Block &block, std::string_view more) override {
    if (block.kind == Block::Thought)
      emitDelta("thinking_delta", "thinking", more);
    else if (block.kind == Block::Call)
      emitDelta("input_json_delta", "partial_json", more);
    else
      emitDelta("text_delta", "text", more);
  }

  void close(const Block &block, bool) override {
    Json &whole = message["content"].back();
    if (block.kind == Block::Thought) {
      whole.update({{"thinking", block.text}, {"signature", Signature}});
      emitDelta("signature_delta", "signature", Signature);
    } else if (block.kind == Block::Text) {
      whole["text"] = block.text;
    } else if (Json::accept(block.text)) {
      whole["input"] = parseJson(block.text, "the call");
    } else { // It was cut short, and `input` must be an object.
      whole = {{"type", "text"}, {"text", fmt::format("{}({}", block.name, block.text)}};
    }
    emit({{"type", "content_block_stop"}, {"index", message["content"].size() - 1}});
  }

  const char *stopReason() const {
    if (ranOut())
      return usage.newTokens < maxTokens ? "model_context_window_exceeded" : "max_tokens";
    return !completion.stopString.empty() ? "stop_sequence"
           : reply.hasWholeCalls()        ? "tool_use"
                                          : "end_turn";
  }

  void end() override {
    const Json stop = {
        {"stop_reason", stopReason()},
        {"stop_sequence", completion.stopString.empty() ? Json() : Json(completion.stopString)}};
    const Json totals = {{"usage", counts(usage)}, {"timings", usage.timings()}};
    Json last = streams ? Json{{"type", "message_delta"}, {"delta", stop}} : message;
    if (!streams)
      last.update(stop);
    last.update(totals);
    if (!streams)
      return put(text::compactJson(last));
    putEvent(last);
    putEvent({{"type", "message_stop"}});
  }

  void putError(const HttpError &error) override { putEvent(anthropicError(error)); }
  void putSignOfLife() override { putEvent({{"type", "ping"}}); }

  int maxTokens;
  Json message;
};

} // namespace

std::unique_ptr<ReplyWriter> makeMessagesWriter(const Job &job, const std::string &modelName,
                                                HttpResponse &response) {
  return std::make_unique<MessagesWriter>(job, modelName, response);
}

} // namespace mlxcel::server
