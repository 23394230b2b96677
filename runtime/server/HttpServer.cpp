#include "runtime/server/HttpServer.h"

#include "runtime/server/BodyBudget.h"
#include "runtime/server/Limits.h"
#include "runtime/server/TimedStream.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include <poll.h>

#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

namespace mlxcel::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using ErrorCode = boost::system::error_code;
using Tcp = asio::ip::tcp;

constexpr int TickMilliseconds = 50; // How soon the listener sees that the server is stopping.

bool pollFor(int descriptor, short events, int milliseconds) {
  pollfd entry{descriptor, events, 0};
  return poll(&entry, 1, milliseconds) > 0;
}

/// The connections that wait for a request. When there is no room for a new one, the one that has
/// waited longest makes way.
class IdleConnections {
public:
  void whileIdle(TimedStream &stream, const std::function<void()> &wait) {
    std::unique_lock lock(mutex);
    streams.push_back(&stream);
    lock.unlock();
    wait();
    lock.lock();
    streams.remove(&stream);
  }

  bool closeOne() {
    const std::lock_guard lock(mutex);
    if (streams.empty())
      return false;
    streams.front()->stopReading();
    streams.pop_front();
    return true;
  }

private:
  std::mutex mutex;
  std::list<TimedStream *> streams;
};

/// What all connections have in common.
struct Shared {
  Signal stopsReading, stopsWriting;
  IdleConnections idle;
  std::atomic<size_t> busy = 0; // Between a request's header and the end of its response.
  size_t bodyBytes = 0;         // The most of one.
  std::optional<BodyBudget> bodies;
};

/// Of a target such as "/v1/models?a=1", or "http://host/v1/models" as proxies are sent it.
std::string pathOf(std::string_view target) {
  if (const size_t scheme = target.find("://"); !target.starts_with('/') && scheme != target.npos)
    target.remove_prefix(std::min(target.find('/', scheme + 3), target.size()));
  return std::string(target.substr(0, target.find('?')));
}

/// One request and its response.
class Exchange final : public HttpResponse {
public:
  Exchange(TimedStream &stream, boost::beast::flat_buffer &input, Shared &shared)
      : stream(stream), input(input), shared(shared) {
    parser.header_limit(limits::HeaderBytes);
    parser.body_limit(shared.bodyBytes);
  }

  ~Exchange() { shared.busy -= isBusy; }

  /// Returns whether the connection may carry another.
  bool run(HttpHandler &handler) {
    HttpRequest request;
    try {
      request = readHeader();
      isBusy = true;
      ++shared.busy;
      handler.admit(request, *this);
      std::shared_ptr<BodyBudget::Share> share = makeRoomForBody();
      request.body = readBody(request);
      if (share) // The size of a chunked body is known only now.
        share->shrinkTo(request.body.size());
      request.bodyShare = std::move(share);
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
    if (status != 204) // It must have no length.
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

  bool isClientGone() override { return stream.isClosed(isStreaming); }

private:
  void prepareHead(int status, std::string_view contentType) {
    head.result(status);
    head.keep_alive(keepsAlive);
    if (!contentType.empty())
      setHeader("Content-Type", contentType);
  }

  void transmit(const std::function<void(ErrorCode &)> &operation) {
    stream.allow(limits::Patience, shared.stopsWriting);
    ErrorCode error;
    operation(error);
    if (error)
      throw ClientGone();
  }

  void checkRead(const ErrorCode &error) const {
    if (error == http::error::body_limit)
      throw HttpError(413, fmt::format("the body is larger than {} bytes", shared.bodyBytes));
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
    stream.allow(limits::Patience, shared.stopsReading);
    ErrorCode error;
    shared.idle.whileIdle(stream, [&] { http::read_header(stream, input, parser, error); });
    checkRead(error);
    const auto &message = parser.get();
    head.version(message.version());
    isHead = message.method() == http::verb::head;
    std::string target(message.target());
    HttpRequest request{std::string(message.method_string()), pathOf(target)};
    for (const auto &field : message)
      request.headers[lowerCase(std::string(field.name_string()))] = std::string(field.value());
    return request;
  }

  std::shared_ptr<BodyBudget::Share> makeRoomForBody() {
    const size_t bytes = parser.chunked() ? shared.bodyBytes : parser.content_length().value_or(0);
    if (bytes <= limits::SmallBodyBytes)
      return nullptr;
    for (const auto end = Clock::now() + limits::Patience;
         Clock::now() < end && !shared.stopsReading.isSet();)
      if (auto share = shared.bodies->take(bytes, 1s))
        return share;
    setHeader("Retry-After", "1");
    throw HttpError(503,
                    fmt::format("other requests hold the {} bytes that are set aside for bodies",
                                limits::BodiesTogether * shared.bodyBytes));
  }

  std::string readBody(const HttpRequest &request) {
    if (lowerCase(request.header("expect")) == "100-continue")
      transmit([&](ErrorCode &error) {
        http::write(stream, http::response<http::string_body>(http::status::continue_, 11), error);
      });
    stream.allow(limits::Patience, shared.stopsReading);
    ErrorCode error;
    http::read(stream, input, parser, error);
    checkRead(error);
    keepsAlive = parser.get().keep_alive();
    return std::move(parser.get().body());
  }

  TimedStream &stream;
  boost::beast::flat_buffer &input;
  Shared &shared;
  http::request_parser<http::string_body> parser;
  http::response<http::empty_body> head;
  bool keepsAlive = false, isStreaming = false, isHead = false, isBusy = false;
};

/// With `isOverLimit` the connection is only told so.
void converse(Tcp::socket socket, HttpHandler &handler, Shared &shared, bool isOverLimit) {
  try {
    TimedStream stream(std::move(socket));
    boost::beast::flat_buffer input(shared.bodyBytes);
    input.reserve(1 << 16); // Beast reads no more at once than there is room for.
    if (isOverLimit)
      Exchange(stream, input, shared)
          .refuse(handler, {}, {503, fmt::format("more than {} connections", limits::Connections)});
    while (!isOverLimit && Exchange(stream, input, shared).run(handler) &&
           !shared.stopsReading.isSet()) {
    }
    stream.allow(isOverLimit ? 50ms : 5s, shared.stopsReading);
    shared.idle.whileIdle(stream, [&] { stream.discardInput(); });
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

  void run(HttpHandler &handler, size_t mostBodyBytes, const std::function<void()> &cancel) {
    shared.bodyBytes = mostBodyBytes;
    shared.bodies.emplace(limits::BodiesTogether * mostBodyBytes);
    while (!stops)
      if (reap(); pollFor(acceptor.native_handle(), POLLIN, TickMilliseconds))
        accept(handler);
    acceptor.close();
    shared.stopsReading.set();
    for (auto end = Clock::now() + limits::Grace; reap() && stops < 2 && Clock::now() < end;)
      std::this_thread::sleep_for(10ms);
    shared.stopsWriting.set();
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
    if (shared.busy >= limits::Connections)
      return converse(std::move(socket), handler, shared, true);
    if (connections.size() >= limits::Connections)
      shared.idle.closeOne();
    Connection &connection = connections.emplace_back();
    try {
      connection.thread = std::jthread([&, socket = std::move(socket)]() mutable {
        converse(std::move(socket), handler, shared, false);
        connection.isDone = true;
      });
    } catch (const std::system_error &failure) {
      note("a connection was dropped: {}", failure.what());
      connections.pop_back();
    }
  }

  asio::io_context context;
  Tcp::acceptor acceptor{context};
  Shared shared;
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

void HttpServer::run(HttpHandler &handler, size_t mostBodyBytes,
                     const std::function<void()> &cancel) {
  listener->run(handler, mostBodyBytes, cancel);
}

void HttpServer::stop() { ++listener->stops; }

} // namespace mlxcel::server
