#include "runtime/server/Answer.h"

#include "runtime/server/Body.h"
#include "runtime/server/Limits.h"

#include <ctime>

namespace mlxcel::server {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto DisconnectCheck = 50ms;
constexpr auto KeepAlive = 1s; // Proxies and clients give up on a silent stream.
constexpr std::string_view JsonType = "application/json";

std::string serverSentEvent(std::string_view data) { return fmt::format("data: {}\n\n", data); }

/// The text of an object up to the value of one more member, which is too large to build.
std::string openedAt(std::string_view member, const Json &object) {
  std::string text = serialize(object);
  text.pop_back();
  return text += fmt::format(R"(,"{}":)", member);
}

class Answer {
public:
  Answer(Job &job, Inbox &inbox, const std::string &modelName, HttpResponse &response)
      : job(job), inbox(inbox), response(response), unfinished(job.choices.size()) {
    const char *chatObject = job.streams ? "chat.completion.chunk" : "chat.completion";
    opening = openedAt("choices", {{"id", randomId(job.isChat ? "chatcmpl-" : "cmpl-")},
                                   {"object", job.isChat ? chatObject : "text_completion"},
                                   {"created", std::time(nullptr)},
                                   {"model", modelName}});
  }

  void sendWhole() {
    while (unfinished)
      for (const Inbox::Event &event : receive())
        apply(event);
    put(opening + '[');
    for (size_t index = 0; index < job.choices.size(); ++index) {
      put(index ? "," : "");
      putChoice(index, job.choices[index]->take(false));
    }
    put(fmt::format(R"(],"usage":{}}})", serialize(usage())));
    hasStarted ? response.write(output) : response.send(200, JsonType, std::move(output));
  }

  void stream() {
    response.setHeader("Cache-Control", "no-cache");
    response.startStream("text/event-stream");
    hasStarted = true;
    try {
      streamChoices();
    } catch (const HttpError &error) {
      return response.write(output + serverSentEvent(errorBody(error)));
    }
    if (job.streamsUsage)
      put(serverSentEvent(fmt::format(R"({}[],"usage":{}}})", opening, serialize(usage()))));
    response.write(output + serverSentEvent("[DONE]"));
  }

private:
  void streamChoices() {
    for (auto lastWrite = Clock::now(); unfinished;) {
      for (const Inbox::Event &event : receive()) {
        apply(event);
        if (Json news = job.choices[event.choice]->take(true); !news.is_null()) {
          put("data: " + opening + '[');
          putChoice(event.choice, std::move(news));
          put("]}\n\n");
        }
      }
      if (output.empty() && Clock::now() - lastWrite >= KeepAlive)
        output = ": working\n\n";
      if (!output.empty()) {
        response.write(std::exchange(output, {}));
        lastWrite = Clock::now();
      }
    }
  }

  std::vector<Inbox::Event> receive() {
    if (response.isClientGone())
      throw ClientGone();
    return inbox.receive(DisconnectCheck);
  }

  void apply(const Inbox::Event &event) {
    Choice &choice = *job.choices[event.choice];
    if (const auto *token = std::get_if<engine::TokenEvent>(&event.content))
      return choice.addToken(*token);
    if (const auto *scores = std::get_if<std::vector<engine::TokenLogprobs>>(&event.content))
      return choice.addPromptScores(*scores);
    const auto &end = std::get<engine::Completion>(event.content);
    if (end.reason == engine::FinishReason::Error)
      throw HttpError(500, end.error);
    if (end.reason == engine::FinishReason::Cancelled)
      throw HttpError(503, "the server is stopping");
    choice.finish(end.reason);
    --unfinished;
    newTokens += end.tokens.size();
    if (event.choice % job.copies == 0) { // A prompt counts once, whatever `n` is.
      promptTokens += end.promptTokens;
      cachedTokens += end.cachedTokens;
    }
  }

  /// What waits is sent once it is large, so a response's text is never in memory whole.
  void put(std::string_view text) {
    if (output.size() >= limits::BufferedBytes) {
      if (!std::exchange(hasStarted, true))
        response.startStream(JsonType);
      response.write(std::exchange(output, {}));
    }
    output += text;
  }

  void putChoice(size_t index, Json news) {
    news["index"] = index;
    put(openedAt("logprobs", news));
    job.choices[index]->takeLogprobs([this](std::string_view text) { put(text); });
    put("}");
  }

  Json usage() const {
    return {{"prompt_tokens", promptTokens},
            {"completion_tokens", newTokens},
            {"total_tokens", promptTokens + newTokens},
            {"prompt_tokens_details", {{"cached_tokens", cachedTokens}}}};
  }

  Job &job;
  Inbox &inbox;
  HttpResponse &response;
  std::string opening; // Of the response, or of each of its events.
  std::string output;
  bool hasStarted = false;
  size_t unfinished, promptTokens = 0, cachedTokens = 0, newTokens = 0;
};

const char *errorType(int status) {
  switch (status) {
  case 401:
    return "authentication_error";
  case 403:
    return "permission_error";
  case 429:
    return "rate_limit_error";
  default:
    return status >= 500 ? "server_error" : "invalid_request_error";
  }
}

} // namespace

void answer(Job &job, Inbox &inbox, const std::string &modelName, HttpResponse &response) {
  Answer answer(job, inbox, modelName, response);
  job.streams ? answer.stream() : answer.sendWhole();
}

std::string errorBody(const HttpError &error) {
  auto orNull = [](const std::string &text) { return text.empty() ? Json() : Json(text); };
  return serialize({{"error",
                     {{"message", error.what()},
                      {"type", errorType(error.status)},
                      {"param", orNull(error.param)},
                      {"code", orNull(error.code)}}}});
}

} // namespace mlxcel::server
