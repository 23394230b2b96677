#include "runtime/server/responses/ResponsesWriter.h"

#include "runtime/server/BlockWriter.h"
#include "runtime/text/JsonFields.h"

#include <ctime>

namespace mlxcel::server {
namespace {

/// Codex takes only an event for a sign of life, and this one repeats all the tools.
constexpr int SignsPerEvent = 5;

Json textPart(const Block &block) {
  if (block.kind == Block::Thought)
    return {{"type", "reasoning_text"}, {"text", block.text}};
  return {{"type", "output_text"},
          {"text", block.text},
          {"annotations", Json::array()},
          {"logprobs", Json::array()}};
}

/// The text for a `custom` tool. A model may give its one argument another name.
std::string freeInput(const std::string &arguments) {
  const Json parsed = Json::parse(arguments, nullptr, false);
  const Json &input =
      parsed.is_object() && parsed.size() == 1 ? parsed.front() : jsonMember(parsed, "input");
  return input.is_string() ? input.get<std::string>() : arguments;
}

class ResponsesWriter final : public BlockWriter {
public:
  ResponsesWriter(const Job &job, ResponsesContext context, const std::string &modelName,
                  HttpResponse &response)
      : BlockWriter(response, job.streams, job.chat.value()), context(std::move(context)),
        whole({{"id", randomId("resp_")},
               {"object", "response"},
               {"created_at", std::time(nullptr)},
               {"status", "in_progress"},
               {"model", modelName},
               {"output", Json::array()},
               {"error", nullptr},
               {"incomplete_details", nullptr},
               {"usage", nullptr},
               {"store", false}}) {
    whole.update(this->context.echoed);
  }

  /// Codex compacts its history only for a stream that starts well and then fails so.
  void refuseLongPrompt(const engine::PromptTooLong &error) override {
    const HttpError refusal(400, error.what(), "input", "context_length_exceeded");
    if (!streams)
      throw HttpError(refusal);
    startStream();
    begin();
    putError(refusal);
    flush();
  }

private:
  void emit(std::string_view name, const Json &fields) {
    if (!streams)
      return;
    Json event = {{"type", fmt::format("response.{}", name)}, {"sequence_number", events++}};
    event.update(fields);
    putEvent(event);
  }

  void emitForItem(std::string_view name, Json fields) {
    fields.update({{"item_id", item["id"]}, {"output_index", whole["output"].size()}});
    emit(name, fields);
  }

  /// `step` is "delta" or "done".
  void emitText(const Block &block, std::string_view step, const char *key, std::string_view text) {
    const bool isThought = block.kind == Block::Thought;
    Json fields = {{"content_index", 0}, {key, text}};
    if (!isThought)
      fields["logprobs"] = Json::array();
    emitForItem(fmt::format("{}.{}", isThought ? "reasoning_text" : "output_text", step), fields);
  }

  void begin() override {
    emit("created", {{"response", whole}});
    emit("in_progress", {{"response", whole}});
  }

  Json emptyCall(const std::string &function) const {
    const auto found = context.tools.find(function);
    const auto tool =
        found == context.tools.end() ? ResponsesContext::Tool{function} : found->second;
    Json call = {{"id", randomId(tool.takesText ? "ctc_" : "fc_")},
                 {"type", tool.takesText ? "custom_tool_call" : "function_call"},
                 {"call_id", randomId("call_")},
                 {"name", tool.name},
                 {tool.takesText ? "input" : "arguments", ""}};
    if (!tool.space.empty())
      call["namespace"] = tool.space;
    return call;
  }

  void open(const Block &block) override {
    if (block.kind == Block::Call)
      item = emptyCall(block.name);
    else if (block.kind == Block::Thought)
      item = {{"id", randomId("rs_")}, {"type", "reasoning"}, {"summary", Json::array()}};
    else
      item = {{"id", randomId("msg_")}, {"type", "message"}, {"role", "assistant"}};
    if (block.kind != Block::Call)
      item["content"] = Json::array();
    item["status"] = "in_progress";
    emit("output_item.added", {{"output_index", whole["output"].size()}, {"item", item}});
    if (block.kind != Block::Call)
      emitForItem("content_part.added", {{"content_index", 0}, {"part", textPart(block)}});
  }

  void extend(const Block &block, std::string_view more) override {
    if (block.kind != Block::Call)
      emitText(block, "delta", "delta", more);
    else if (item.contains("arguments"))
      emitForItem("function_call_arguments.delta", {{"delta", more}});
  }

  void close(const Block &block, bool isCut) override {
    if (block.kind != Block::Call) {
      item["content"].push_back(textPart(block));
      emitText(block, "done", "text", block.text);
      emitForItem("content_part.done", {{"content_index", 0}, {"part", textPart(block)}});
    } else if (item.contains("arguments")) {
      item["arguments"] = block.text;
      emitForItem("function_call_arguments.done",
                  {{"name", item["name"]}, {"arguments", block.text}});
    } else {
      item["input"] = freeInput(block.text);
      emitForItem("custom_tool_call_input.delta", {{"delta", item["input"]}});
      emitForItem("custom_tool_call_input.done", {{"input", item["input"]}});
    }
    if (block.kind == Block::Thought && context.wantsSealedThought)
      item["encrypted_content"] = std::string(SealedThought) + block.text;
    item["status"] = isCut ? "incomplete" : "completed";
    emit("output_item.done", {{"output_index", whole["output"].size()}, {"item", item}});
    whole["output"].push_back(std::move(item));
  }

  void end() override {
    const char *status = wasCut() ? "incomplete" : "completed";
    whole["status"] = status;
    if (ranOut())
      whole["incomplete_details"] = {{"reason", "max_output_tokens"}};
    whole["usage"] = {{"input_tokens", usage.promptTokens},
                      {"input_tokens_details",
                       {{"cached_tokens", usage.cachedTokens}, {"cache_write_tokens", 0}}},
                      {"output_tokens", usage.newTokens},
                      {"output_tokens_details", {{"reasoning_tokens", reply.reasoningTokens()}}},
                      {"total_tokens", usage.promptTokens + usage.newTokens}};
    whole["timings"] = usage.timings();
    streams ? emit(status, {{"response", whole}}) : put(text::compactJson(whole));
  }

  void putError(const HttpError &error) override {
    whole["status"] = "failed";
    whole["error"] = {{"code", error.code.empty() ? "server_error" : error.code},
                      {"message", error.what()}};
    emit("failed", {{"response", whole}});
  }

  void putSignOfLife() override {
    ++signs % SignsPerEvent ? ReplyWriter::putSignOfLife()
                            : emit("in_progress", {{"response", whole}});
  }

  ResponsesContext context;
  Json whole, item;
  int events = 0, signs = 0;
};

} // namespace

std::unique_ptr<ReplyWriter> makeResponsesWriter(const Job &job, ResponsesContext context,
                                                 const std::string &modelName,
                                                 HttpResponse &response) {
  return std::make_unique<ResponsesWriter>(job, std::move(context), modelName, response);
}

} // namespace mlxcel::server
