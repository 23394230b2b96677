#include "runtime/server/completions/CompletionWriter.h"

#include "runtime/engine/Model.h"
#include "runtime/server/Body.h"
#include "runtime/server/Errors.h"
#include "runtime/server/completions/Choice.h"

#include <ctime>

namespace mlxcel::server {
namespace {

using text::compactJson;

/// The text of an object up to the value of one more member, which is too large to build.
std::string openedAt(std::string_view member, const Json &object) {
  std::string text = compactJson(object);
  text.pop_back();
  return text += fmt::format(R"(,"{}":)", member);
}

class CompletionWriter final : public ReplyWriter {
public:
  CompletionWriter(const Job &job, Body &body, const engine::Model &model, HttpResponse &response)
      : ReplyWriter(response, job.streams), isChat(job.chat),
        streamsUsage(jsonMember(body.take("stream_options"), "include_usage") == true) {
    const char *chatObject = streams ? "chat.completion.chunk" : "chat.completion";
    opening = openedAt("choices", {{"id", randomId(isChat ? "chatcmpl-" : "cmpl-")},
                                   {"object", isChat ? chatObject : "text_completion"},
                                   {"created", std::time(nullptr)},
                                   {"model", model.name()}});
    for (size_t index = 0; index < job.choices(); ++index) {
      const size_t prompt = index / job.copies;
      const Echo echo =
          job.echoes.empty() ? Echo() : Echo{job.echoes[prompt], job.prompts[prompt].tokens};
      choices.push_back(job.chat ? makeChatChoice(model.tokenizer(), job.settings, *job.chat)
                                 : makeTextChoice(model.tokenizer(), job.settings, echo));
    }
  }

  void refuseLongPrompt(const engine::PromptTooLong &error) override {
    throw HttpError(400, error.what(), isChat ? "messages" : "prompt", "context_length_exceeded");
  }

private:
  void addPromptScores(size_t choice, const std::vector<engine::TokenLogprobs> &scores) override {
    choices[choice]->addPromptScores(scores);
    putChunk(choice);
  }

  void addToken(size_t choice, const engine::TokenEvent &event) override {
    choices[choice]->addToken(event);
    putChunk(choice);
  }

  void finish(size_t choice, const engine::Completion &end) override {
    choices[choice]->finish(end);
    putChunk(choice);
  }

  void end() override {
    if (streams)
      return put((streamsUsage ? "data: " + opening + "[]" + totals() + "\n\n" : "") +
                 "data: [DONE]\n\n");
    put(opening + '[');
    for (size_t index = 0; index < choices.size(); ++index) {
      put(index ? "," : "");
      putChoice(index, choices[index]->take(false));
    }
    put(']' + totals());
  }

  void putError(const HttpError &error) override {
    put(fmt::format("data: {}\n\n", compactJson(openAiError(error))));
  }

  void putChunk(size_t choice) {
    Json news = streams ? choices[choice]->take(true) : Json();
    if (news.is_null())
      return;
    put("data: " + opening + '[');
    putChoice(choice, std::move(news));
    put(streamsUsage ? R"(],"usage":null)" : "]");
    if (!unfinished && !streamsUsage)
      put(R"(,"timings":)" + compactJson(usage.timings()));
    put("}\n\n");
  }

  void putChoice(size_t index, Json news) {
    news["index"] = index;
    put(openedAt("logprobs", news));
    choices[index]->takeLogprobs([this](std::string_view text) { put(text); });
    put("}");
  }

  /// The last members of a response, and its end.
  std::string totals() const {
    const Json counts = {{"prompt_tokens", usage.promptTokens},
                         {"completion_tokens", usage.newTokens},
                         {"total_tokens", usage.promptTokens + usage.newTokens},
                         {"prompt_tokens_details", {{"cached_tokens", usage.cachedTokens}}}};
    return fmt::format(R"(,"usage":{},"timings":{}}})", compactJson(counts),
                       compactJson(usage.timings()));
  }

  bool isChat, streamsUsage;
  std::string opening; // Of the response, or of each of its events.
  std::vector<std::unique_ptr<Choice>> choices;
};

} // namespace

std::unique_ptr<ReplyWriter> makeCompletionWriter(const Job &job, Body &body,
                                                  const engine::Model &model,
                                                  HttpResponse &response) {
  return std::make_unique<CompletionWriter>(job, body, model, response);
}

} // namespace mlxcel::server
