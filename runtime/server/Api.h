#pragma once

#include "runtime/server/AccessPolicy.h"
#include "runtime/server/Inbox.h"
#include "runtime/server/Metrics.h"
#include "runtime/support/Json.h"

#include <set>

namespace mlxcel::engine {
class Model;
} // namespace mlxcel::engine

namespace mlxcel::server {

class Body;
struct Job;
class ReplyWriter;

struct ApiOptions {
  AccessPolicy access;
  /// What a request gets for each field that it leaves out.
  engine::Request defaults;
  bool hasFixedSeed = false;
  /// Edits each chat request before it is rendered.
  std::function<void(Json &)> addChatDefaults;
};

/// The server's routes.
class Api final : public HttpHandler {
public:
  Api(engine::Model &model, engine::Scheduler &scheduler, ApiOptions options);

  void admit(const HttpRequest &request, HttpResponse &response) override;
  void handle(HttpRequest &request, HttpResponse &response) override;
  void refuse(const HttpRequest &request, const HttpError &error, HttpResponse &response) override;

  /// Cancels the replies under way, and refuses new ones.
  void stop();

private:
  void route(HttpRequest &request, HttpResponse &response);
  void chat(Body &body, HttpResponse &response);
  void complete(Body &body, HttpResponse &response);
  void messages(Body &body, HttpResponse &response);
  void countTokens(Body &body, HttpResponse &response);
  void responses(Body &body, HttpResponse &response);
  void tokenize(Body &body, HttpResponse &response);
  void detokenize(Body &body, HttpResponse &response);
  Json describeModel() const;

  engine::Request requestDefaults() const;
  void prepareChat(Body &body) const;
  void prepareMessages(Body &body) const;
  void run(const Job &job, ReplyWriter &writer, Body &body, HttpResponse &response);
  void submit(const Job &job, Inbox &inbox, HttpResponse &response);
  void recordRefusal(std::string_view what, const HttpError &error);
  void noteOnce(const std::string &line);

  const engine::Model &model;
  engine::Scheduler &scheduler;
  ApiOptions options;
  int context, vocabulary;
  int64_t startTime;
  Metrics metrics;
  std::mutex submitting, noting;
  bool isStopped = false;
  uint64_t lastGroup = 0;
  std::set<std::string> noted;
};

} // namespace mlxcel::server
