#pragma once

#include "runtime/server/Http.h"

#include <functional>
#include <memory>

namespace mlxcel::server {

/// HTTP/1.1 with a thread for each connection.
class HttpServer {
public:
  /// Binds at once. Port 0 takes a free one.
  HttpServer(const std::string &host, int port);
  ~HttpServer();

  std::string url() const;
  bool isLoopback() const;

  /// Serves until `stop`. The requests under way then get `limits::Grace` to finish, or until
  /// another `stop`, after which `cancel` must make the handlers return.
  void run(HttpHandler &handler, size_t mostBodyBytes, const std::function<void()> &cancel);
  /// Safe in a signal handler.
  void stop();

private:
  class Listener;
  std::unique_ptr<Listener> listener;
};

} // namespace mlxcel::server
