#include "runtime/server/ReplyWriter.h"

#include "runtime/server/Limits.h"
#include "runtime/text/JsonFields.h"

#include <random>

namespace mlxcel::server {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto DisconnectCheck = 50ms;
constexpr auto KeepAlive = 1s; // Proxies and clients give up on a silent stream.
constexpr std::string_view JsonType = "application/json";

double rate(int64_t tokens, double seconds) { return seconds > 0 ? double(tokens) / seconds : 0; }

} // namespace

void Usage::add(const engine::Completion &end, bool countsPrompt) {
  ++replies;
  newTokens += std::ssize(end.tokens);
  draftsProposed += end.draftsProposed;
  draftsAccepted += end.draftsAccepted;
  decodeSeconds += end.decodeSeconds;
  if (!countsPrompt)
    return;
  promptTokens += end.promptTokens;
  cachedTokens += end.cachedTokens;
  promptSeconds += end.promptSeconds;
}

Json Usage::timings() const {
  // A reply's first token belongs to the prompt's time.
  const int64_t decoded = std::max<int64_t>(newTokens - replies, 0);
  return {{"cache_n", cachedTokens},
          {"prompt_n", promptTokens - cachedTokens},
          {"prompt_ms", promptSeconds * 1e3},
          {"prompt_per_second", rate(promptTokens - cachedTokens, promptSeconds)},
          {"predicted_n", newTokens},
          {"predicted_ms", decodeSeconds * 1e3},
          {"predicted_per_second", rate(decoded, decodeSeconds)},
          {"draft_n", draftsProposed},
          {"draft_n_accepted", draftsAccepted}};
}

void ReplyWriter::follow(Inbox &inbox, size_t choices, int copies) {
  unfinished = choices;
  if (streams)
    startStream();
  try {
    begin();
    for (auto lastWrite = Clock::now(); unfinished; receive(inbox, copies)) {
      if (streams && output.empty() && Clock::now() - lastWrite >= KeepAlive)
        putSignOfLife();
      if (streams && !output.empty()) {
        flush();
        lastWrite = Clock::now();
      }
    }
    end();
  } catch (const HttpError &error) {
    if (!streams)
      throw;
    putError(error);
  }
  flush();
}

void ReplyWriter::receive(Inbox &inbox, int copies) {
  if (response.isClientGone())
    throw ClientGone();
  for (const auto &[choice, content] : inbox.receive(DisconnectCheck)) {
    if (const auto *token = std::get_if<engine::TokenEvent>(&content)) {
      addToken(choice, *token);
    } else if (const auto *scores = std::get_if<std::vector<engine::TokenLogprobs>>(&content)) {
      addPromptScores(choice, *scores);
    } else {
      const auto &completion = std::get<engine::Completion>(content);
      if (completion.reason == engine::FinishReason::Error)
        throw HttpError(500, completion.error);
      if (completion.reason == engine::FinishReason::Cancelled)
        throw HttpError(503, "the server is stopping");
      --unfinished;
      usage.add(completion, choice % copies == 0);
      finish(choice, completion);
    }
  }
}

void ReplyWriter::startStream() {
  response.setHeader("Cache-Control", "no-cache");
  response.startStream("text/event-stream");
  hasStarted = true;
}

void ReplyWriter::put(std::string_view text) {
  if (output.size() >= limits::BufferedBytes) {
    if (!std::exchange(hasStarted, true))
      response.startStream(JsonType);
    flush();
  }
  output += text;
}

void ReplyWriter::putEvent(const Json &event) {
  put(fmt::format("event: {}\ndata: {}\n\n", text::textMember(event, "type"),
                  text::compactJson(event)));
}

void ReplyWriter::flush() {
  std::string text = std::exchange(output, {});
  hasStarted ? response.write(text) : response.send(200, JsonType, std::move(text));
}

std::string randomId(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

} // namespace mlxcel::server
