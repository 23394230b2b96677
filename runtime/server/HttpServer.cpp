#include "runtime/server/HttpServer.h"

#include "runtime/server/Limits.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"

#include <utility> // Boost 1.74 uses std::exchange without it.

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include <poll.h>

#include <atomic>
#include <list>
#include <thread>

namespace mlxcel::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using ErrorCode = boost::system::error_code;
using Tcp = asio::ip::tcp;

constexpr int TickMilliseconds = 50; // How soon a waiting thread sees that the server is stopping.

bool pollFor(int descriptor, short events, int milliseconds) {
  pollfd entry{descriptor, events, 0};
  return poll(&entry, 1, milliseconds) > 0;
}

/// Beast's synchronous calls have no timeouts, so this stream gives them one.
class TimedStream {
public:
  explicit TimedStream(Tcp::socket connected) : socket(std::move(connected)) {
    socket.non_blocking(true);
    socket.set_option(Tcp::no_delay(true));
  }

  /// The calls from now on fail after `time`, or once `flag` is set.
  void allow(Clock::duration time, const std::atomic<bool> &flag) {
    deadline = Clock::now() + time;
    givesUp = &flag;
  }

  template <typename Buffers>
  size_t read_some(const Buffers &buffers, ErrorCode &error) {
    return retry(POLLIN, error, [&] { return socket.read_some(buffers, error); });
  }
  template <typename Buffers>
  size_t write_some(const Buffers &buffers, ErrorCode &error) {
    return retry(POLLOUT, error, [&] { return socket.write_some(buffers, error); });
  }
  // Beast asks for the throwing forms too, and calls neither.
  template <typename Buffers>
  size_t read_some(const Buffers &);
  template <typename Buffers>
  size_t write_some(const Buffers &);

  bool isClosed() { return pollFor(socket.native_handle(), POLLRDHUP, 0); }

  /// Closing with input unread would reset the connection, and the client would lose the answer.
  void discardInput() {
    ErrorCode error;
    std::ignore = socket.shutdown(Tcp::socket::shutdown_send, error);
    for (char sink[1 << 14]; !error;)
      read_some(asio::buffer(sink), error);
  }

private:
  size_t retry(short events, ErrorCode &error, const std::function<size_t()> &attempt) {
    while (Clock::now() < deadline) {
      if (size_t size = attempt(); error != asio::error::would_block)
        return size;
      if (*givesUp)
        break;
      pollFor(socket.native_handle(), events, TickMilliseconds);
    }
    error = asio::error::timed_out;
    return 0;
  }

  Tcp::socket socket;
  Clock::time_point deadline;
  const std::atomic<bool> *givesUp = nullptr;
};

struct Shutdown {
  std::atomic<bool> stopsReading = false, stopsWriting = false;
};

/// One request and its response.
class Exchange final : public HttpResponse {
public:
  Exchange(TimedStream &stream, boost::beast::flat_buffer &input, const Shutdown &shutdown)
      : stream(stream), input(input), shutdown(shutdown) {
    parser.header_limit(limits::HeaderBytes);
    parser.body_limit(limits::BodyBytes);
  }

  /// Returns whether the connection may carry another.
  bool run(HttpHandler &handler) {
    HttpRequest request;
    try {
      request = readHeader();
      handler.admit(request, *this);
      request.body = readBody(request);
      handler.handle(request, *this);
      if (isStreaming && head.chunked())
        transmit([&](ErrorCode &error) { asio::write(stream, http::make_chunk_last(), error); });
    } catch (const HttpError &error) {
      refuse(handler, request, error);
    }
    return keepsAlive;
  }

  void refuse(HttpHandler &handler, const HttpRequest &request, const HttpError &error) {
    if (isStreaming)
      throw ClientGone(); // Too late for a status: cutting the stream short says that it failed.
    handler.refuse(request, error, *this);
  }

  void setHeader(std::string_view name, std::string_view value) override {
    head.set(std::string(name), std::string(value));
  }

  void send(int status, std::string_view contentType, std::string body) override {
    prepareHead(status, contentType);
    http::response<http::string_body> response(std::move(head.base()), std::move(body));
    response.prepare_payload();
    if (isHead)
      response.body().clear();
    transmit([&](ErrorCode &error) { http::write(stream, response, error); });
  }

  void startStream(std::string_view contentType) override {
    isStreaming = true;
    keepsAlive &= head.version() >= 11;
    prepareHead(200, contentType);
    head.chunked(head.version() >= 11);
    http::response_serializer<http::empty_body> serializer(head);
    transmit([&](ErrorCode &error) { http::write_header(stream, serializer, error); });
  }

  void write(std::string_view bytes) override {
    asio::const_buffer buffer(bytes.data(), bytes.size());
    if (!bytes.empty()) // An empty chunk would end the stream.
      transmit([&](ErrorCode &error) {
        head.chunked() ? asio::write(stream, http::make_chunk(buffer), error)
                       : asio::write(stream, buffer, error);
      });
  }

  bool isClientGone() override { return stream.isClosed(); }

private:
  void prepareHead(int status, std::string_view contentType) {
    head.result(status);
    head.keep_alive(keepsAlive);
    if (!contentType.empty())
      setHeader("Content-Type", contentType);
  }

  void transmit(const std::function<void(ErrorCode &)> &operation) {
    stream.allow(limits::Patience, shutdown.stopsWriting);
    ErrorCode error;
    operation(error);
    if (error)
      throw ClientGone();
  }

  void checkRead(const ErrorCode &error) const {
    if (error == http::error::body_limit)
      throw HttpError(413, fmt::format("the body is larger than {} bytes", limits::BodyBytes));
    if (error == http::error::header_limit)
      throw HttpError(431,
                      fmt::format("the headers are larger than {} bytes", limits::HeaderBytes));
    if (!error)
      return;
    bool isProtocolError = error.category() == make_error_code(http::error::bad_method).category();
    if (!isProtocolError || error == http::error::end_of_stream)
      throw ClientGone();
    throw HttpError(400, "the request is not valid HTTP: " + error.message());
  }

  HttpRequest readHeader() {
    stream.allow(limits::Patience, shutdown.stopsReading);
    ErrorCode error;
    http::read_header(stream, input, parser, error);
    checkRead(error);
    const auto &message = parser.get();
    head.version(message.version());
    isHead = message.method() == http::verb::head;
    std::string target(message.target());
    HttpRequest request{std::string(message.method_string()), target.substr(0, target.find('?'))};
    for (const auto &field : message)
      request.headers[lowerCase(std::string(field.name_string()))] = std::string(field.value());
    return request;
  }

  std::string readBody(const HttpRequest &request) {
    if (lowerCase(request.header("expect")) == "100-continue")
      transmit([&](ErrorCode &error) {
        http::write(stream, http::response<http::string_body>(http::status::continue_, 11), error);
      });
    stream.allow(limits::Patience, shutdown.stopsReading);
    ErrorCode error;
    http::read(stream, input, parser, error);
    checkRead(error);
    keepsAlive = parser.get().keep_alive();
    return std::move(parser.get().body());
  }

  TimedStream &stream;
  boost::beast::flat_buffer &input;
  const Shutdown &shutdown;
  http::request_parser<http::string_body> parser;
  http::response<http::empty_body> head;
  bool keepsAlive = false, isStreaming = false, isHead = false;
};

/// With `isOverLimit` the connection is only told so.
void converse(Tcp::socket socket, HttpHandler &handler, const Shutdown &shutdown,
              bool isOverLimit) {
  try {
    TimedStream stream(std::move(socket));
    boost::beast::flat_buffer input(limits::BodyBytes);
    input.reserve(1 << 16); // Beast reads no more at once than there is room for.
    if (isOverLimit)
      Exchange(stream, input, shutdown)
          .refuse(handler, {}, {503, fmt::format("more than {} connections", limits::Connections)});
    while (!isOverLimit && Exchange(stream, input, shutdown).run(handler) &&
           !shutdown.stopsReading) {
    }
    stream.allow(isOverLimit ? 50ms : 5s, shutdown.stopsReading);
    stream.discardInput();
  } catch (const ClientGone &) { // NOLINT(bugprone-empty-catch): nobody is left to tell.
  } catch (const std::exception &error) {
    note("a connection failed: {}", error.what());
  }
}

} // namespace

class HttpServer::Listener {
public:
  Listener(const std::string &host, int port) try {
    Tcp::resolver resolver(context);
    Tcp::endpoint endpoint =
        *resolver.resolve(host, std::to_string(port), Tcp::resolver::passive).begin();
    acceptor.open(endpoint.protocol());
    acceptor.set_option(Tcp::acceptor::reuse_address(true));
    acceptor.bind(endpoint);
    acceptor.listen();
    acceptor.non_blocking(true);
    address = acceptor.local_endpoint();
  } catch (const boost::system::system_error &error) {
    fail("cannot listen on {}, port {}: {}", host, port, error.code().message());
  }

  void run(HttpHandler &handler, const std::function<void()> &cancel) {
    while (!stops)
      if (reap(); pollFor(acceptor.native_handle(), POLLIN, TickMilliseconds))
        accept(handler);
    acceptor.close();
    shutdown.stopsReading = true;
    for (auto end = Clock::now() + limits::Grace; reap() && stops < 2 && Clock::now() < end;)
      std::this_thread::sleep_for(10ms);
    shutdown.stopsWriting = true;
    cancel();
    connections.clear();
  }

  Tcp::endpoint address;
  std::atomic<int> stops = 0;

private:
  struct Connection {
    std::atomic<bool> isDone = false;
    std::jthread thread;
  };

  /// Returns whether any is left.
  bool reap() {
    connections.remove_if([](const Connection &connection) { return connection.isDone.load(); });
    return !connections.empty();
  }

  void accept(HttpHandler &handler) {
    ErrorCode error;
    Tcp::socket socket = acceptor.accept(error);
    if (error) // Out of descriptors, for one: the connection stays queued.
      return std::this_thread::sleep_for(10ms);
    if (connections.size() >= limits::Connections)
      return converse(std::move(socket), handler, shutdown, true);
    Connection &connection = connections.emplace_back();
    try {
      connection.thread = std::jthread([&, socket = std::move(socket)]() mutable {
        converse(std::move(socket), handler, shutdown, false);
        connection.isDone = true;
      });
    } catch (const std::system_error &failure) {
      note("a connection was dropped: {}", failure.what());
      connections.pop_back();
    }
  }

  asio::io_context context;
  Tcp::acceptor acceptor{context};
  Shutdown shutdown;
  std::list<Connection> connections;
};

HttpServer::HttpServer(const std::string &host, int port)
    : listener(std::make_unique<Listener>(host, port)) {}
HttpServer::~HttpServer() = default;

std::string HttpServer::url() const {
  asio::ip::address ip = listener->address.address();
  std::string host = ip.is_v6() ? "[" + ip.to_string() + "]" : ip.to_string();
  return fmt::format("http://{}:{}", host, listener->address.port());
}

bool HttpServer::isLoopback() const { return listener->address.address().is_loopback(); }

void HttpServer::run(HttpHandler &handler, const std::function<void()> &cancel) {
  listener->run(handler, cancel);
}

void HttpServer::stop() { ++listener->stops; }

} // namespace mlxcel::server
