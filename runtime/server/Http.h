// HTTP as the API sees it. Only HttpServer.cpp knows the library behind it.
#pragma once

#include "runtime/support/Error.h"

#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace mlxcel::server {

/// A refusal, with the fields of OpenAI's errors.
class HttpError : public Error {
public:
  HttpError(int status, const std::string &message, std::string param = {}, std::string code = {})
      : Error(message), status(status), param(std::move(param)), code(std::move(code)) {}

  int status;
  std::string param, code;
};

/// Unwinds a handler whose client has gone.
struct ClientGone {};

struct HttpRequest {
  std::string method;
  std::string path;                           // Without the query.
  std::map<std::string, std::string> headers; // By their names in lower case.
  std::string body;
  /// Its share of the memory for bodies. The handler lets it go once it is done with the body.
  std::shared_ptr<void> bodyShare;

  std::string_view header(const std::string &name) const {
    auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

/// Takes either one `send`, or `startStream` and any number of `write`s. These throw `ClientGone`.
class HttpResponse {
public:
  virtual void setHeader(std::string_view name, std::string_view value) = 0;
  virtual void send(int status, std::string_view contentType, std::string body) = 0;
  virtual void startStream(std::string_view contentType) = 0;
  virtual void write(std::string_view bytes) = 0;
  /// Does not wait.
  virtual bool isClientGone() = 0;

protected:
  ~HttpResponse() = default;
};

/// Called on each connection's own thread.
class HttpHandler {
public:
  /// Sees the headers first, and throws an `HttpError` for a request whose body should not be read.
  virtual void admit(const HttpRequest &request, HttpResponse &response) = 0;
  virtual void handle(HttpRequest &request, HttpResponse &response) = 0;
  /// Answers an error of those two, or of the protocol. `request` is empty if its header never
  /// came.
  virtual void refuse(const HttpRequest &request, const HttpError &error,
                      HttpResponse &response) = 0;

protected:
  ~HttpHandler() = default;
};

} // namespace mlxcel::server
