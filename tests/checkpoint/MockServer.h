// An HTTP server on a loopback port of its own, for one request a connection.
#pragma once

#include "runtime/support/Error.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace mlxcel {

class MockServer {
public:
  struct Request {
    std::string method, path, head;

    std::string header(const std::string &name) const {
      const size_t at = head.find("\r\n" + name + ": "), start = at + name.size() + 4;
      return at == std::string::npos ? "" : head.substr(start, head.find('\r', start) - start);
    }
  };

  struct Reply {
    int status = 200;
    std::string body;
    std::string headers;                  // Each line ends in CRLF.
    size_t dropAfter = std::string::npos; // Bytes of the body.
  };

  explicit MockServer(std::function<Reply(const Request &)> handler) : handler(std::move(handler)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto *generic = reinterpret_cast<sockaddr *>(&address);
    if (bind(listener, generic, size) || listen(listener, 8) ||
        getsockname(listener, generic, &size))
      fail("cannot listen on loopback");
    url = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread = std::thread([this] {
      for (int connection; (connection = accept(listener, nullptr, nullptr)) >= 0;
           close(connection))
        serve(connection);
    });
  }

  ~MockServer() {
    stop();
    close(listener);
  }

  /// Refuses connections from now on.
  void stop() {
    shutdown(listener, SHUT_RDWR);
    if (thread.joinable())
      thread.join();
  }

  /// The requests since the last call.
  std::vector<Request> takeRequests() {
    const std::scoped_lock lock(mutex);
    return std::exchange(requests, {});
  }

  std::string url;

private:
  void serve(int connection) {
    constexpr std::string_view TlsHandshake = "\x16";
    Request request;
    for (char byte; !request.head.ends_with("\r\n\r\n"); request.head += byte)
      if (request.head == TlsHandshake || read(connection, &byte, 1) != 1)
        return;
    const size_t space = request.head.find(' ');
    request.method = request.head.substr(0, space);
    request.path = request.head.substr(space + 1, request.head.find(' ', space + 1) - space - 1);
    const std::scoped_lock lock(mutex);
    requests.push_back(request);
    const Reply reply = handler(request);
    const std::string bytes =
        fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}",
                    reply.status, reply.body.size(), reply.headers,
                    reply.body.substr(0, request.method == "HEAD" ? 0 : reply.dropAfter));
    send(connection, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  std::function<Reply(const Request &)> handler;
  int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::thread thread;
  std::mutex mutex;
  std::vector<Request> requests;
};

} // namespace mlxcel
