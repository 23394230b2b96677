#pragma once

#include "runtime/server/Http.h"
#include "runtime/server/Inbox.h"
#include "runtime/support/Json.h"

namespace mlxcel::server {

/// What a request's replies took, in all.
struct Usage {
  /// A prompt counts once, whatever `n` is.
  void add(const engine::Completion &end, bool countsPrompt);
  /// With llama.cpp's names, which clients show.
  Json timings() const;

  int64_t promptTokens = 0, cachedTokens = 0, newTokens = 0, replies = 0;
  int64_t draftsProposed = 0, draftsAccepted = 0;
  double promptSeconds = 0, decodeSeconds = 0;
};

/// Puts a job's events in one API's words, as one JSON response or as server-sent events.
class ReplyWriter {
public:
  virtual ~ReplyWriter() = default;

  /// Follows a submitted job to its end.
  void follow(Inbox &inbox, size_t choices, int copies);
  /// In place of that. Each API has words by which its agents know to compact their history.
  virtual void refuseLongPrompt(const engine::PromptTooLong &error) = 0;

protected:
  ReplyWriter(HttpResponse &response, bool streams) : streams(streams), response(response) {}

  virtual void begin() {}
  virtual void addPromptScores(size_t, const std::vector<engine::TokenLogprobs> &) {}
  virtual void addToken(size_t choice, const engine::TokenEvent &event) = 0;
  virtual void finish(size_t choice, const engine::Completion &end) = 0;
  virtual void end() = 0;
  /// These two are for a stream only.
  virtual void putError(const HttpError &error) = 0;
  virtual void putSignOfLife() { put(": working\n\n"); }

  void startStream();
  /// What waits is sent once it is large, so a response's text is never in memory whole.
  void put(std::string_view text);
  /// Named by its `type`.
  void putEvent(const Json &event);
  void flush();

  const bool streams;
  Usage usage;
  size_t unfinished = 0;

private:
  void receive(Inbox &inbox, int copies);

  HttpResponse &response;
  std::string output;
  bool hasStarted = false;
};

/// `prefix` and 24 random hex digits.
std::string randomId(std::string_view prefix);

} // namespace mlxcel::server
