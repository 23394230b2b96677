#pragma once

#include "runtime/server/AccessPolicy.h"
#include "runtime/server/Inbox.h"
#include "runtime/server/Metrics.h"
#include "runtime/support/Json.h"

#include <set>

namespace mlxcel::server {

class Body;
struct Job;
class ReplyWriter;

/// The server's routes.
class Api final : public HttpHandler {
public:
  Api(ModelPool &pool, AccessPolicy access);

  void admit(const HttpRequest &request, HttpResponse &response) override;
  void handle(HttpRequest &request, HttpResponse &response) override;
  void refuse(const HttpRequest &request, const HttpError &error, HttpResponse &response) override;

private:
  void route(HttpRequest &request, HttpResponse &response);
  void chat(Body &body, LoadedModel &loaded, HttpResponse &response);
  void complete(Body &body, LoadedModel &loaded, HttpResponse &response);
  void messages(Body &body, LoadedModel &loaded, HttpResponse &response);
  void countTokens(Body &body, LoadedModel &loaded, HttpResponse &response);
  void responses(Body &body, LoadedModel &loaded, HttpResponse &response);
  void tokenize(Body &body, LoadedModel &loaded, HttpResponse &response);
  void detokenize(Body &body, LoadedModel &loaded, HttpResponse &response);

  Json describeModels() const;
  size_t findModel(const std::string &name) const;
  ModelPool::Lease leaseModel(Body &body, HttpResponse &response);
  void run(const Job &job, ReplyWriter &writer, Body &body, LoadedModel &loaded,
           HttpResponse &response);
  void recordRefusal(std::string_view what, const HttpError &error);
  void noteOnce(const std::string &line);

  ModelPool &pool;
  AccessPolicy access;
  int64_t startTime;
  Metrics metrics;
  std::mutex noting;
  std::set<std::string> noted;
};

} // namespace mlxcel::server
