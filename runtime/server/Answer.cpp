#include "runtime/server/Answer.h"

#include "runtime/server/Body.h"

#include <ctime>

namespace mlxcel {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto DisconnectCheck = 50ms;
constexpr auto KeepAlive = 1s; // Proxies and clients give up on a silent stream.

std::string serverSentEvent(std::string_view data) { return fmt::format("data: {}\n\n", data); }

class Answer {
public:
  Answer(Job &job, Inbox &inbox, const std::string &modelName, HttpResponse &response)
      : job(job), inbox(inbox), response(response), unfinished(job.choices.size()) {
    const char *chatObject = job.streams ? "chat.completion.chunk" : "chat.completion";
    envelope = {{"id", randomId(job.isChat ? "chatcmpl-" : "cmpl-")},
                {"object", job.isChat ? chatObject : "text_completion"},
                {"created", std::time(nullptr)},
                {"model", modelName},
                {"choices", Json::array()}};
  }

  void sendWhole() {
    while (unfinished)
      for (const Inbox::Event &event : receive())
        apply(event);
    for (size_t index = 0; index < job.choices.size(); ++index)
      envelope["choices"].push_back(take(index));
    envelope["usage"] = usage();
    response.send(200, "application/json", serialize(envelope));
  }

  void stream() {
    response.setHeader("Cache-Control", "no-cache");
    response.startStream("text/event-stream");
    try {
      streamChoices();
    } catch (const HttpError &error) {
      return response.write(output + serverSentEvent(errorBody(error)));
    }
    if (job.streamsUsage) {
      envelope["choices"] = Json::array();
      envelope["usage"] = usage();
      output += serverSentEvent(serialize(envelope));
    }
    response.write(output + serverSentEvent("[DONE]"));
  }

private:
  void streamChoices() {
    for (auto lastWrite = Clock::now(); unfinished;) {
      for (const Inbox::Event &event : receive()) {
        apply(event);
        if (Json choice = take(event.choice); !choice.is_null()) {
          envelope["choices"] = Json::array({std::move(choice)});
          output += serverSentEvent(serialize(envelope));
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
    if (const auto *token = std::get_if<TokenEvent>(&event.content))
      return choice.addToken(*token);
    if (const auto *scores = std::get_if<std::vector<TokenLogprobs>>(&event.content))
      return choice.addPromptScores(*scores);
    const auto &end = std::get<Completion>(event.content);
    if (end.reason == FinishReason::Error)
      throw HttpError(500, end.error);
    if (end.reason == FinishReason::Cancelled)
      throw HttpError(503, "the server is stopping");
    choice.finish(end.reason);
    --unfinished;
    newTokens += end.tokens.size();
    if (event.choice % job.copies == 0) { // A prompt counts once, whatever `n` is.
      promptTokens += end.promptTokens;
      cachedTokens += end.cachedTokens;
    }
  }

  Json take(size_t index) {
    Json choice = job.choices[index]->take(job.streams);
    if (!choice.is_null())
      choice["index"] = index;
    return choice;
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
  Json envelope;
  std::string output;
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

} // namespace mlxcel
