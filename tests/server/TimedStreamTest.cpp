#include "runtime/server/TimedStream.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <gtest/gtest.h>

#include <thread>

namespace mlxcel::server {
namespace {

using namespace std::chrono_literals;
namespace asio = boost::asio;
using asio::ip::tcp;

/// A response that is far larger than the sockets' buffers.
class LargeResponse : public testing::Test {
protected:
  static constexpr auto Allowance = 3s;

  TimedStream::ErrorCode write() {
    TimedStream stream(acceptor.accept());
    stream.allow(Allowance, never);
    TimedStream::ErrorCode error;
    asio::write(stream, asio::buffer(body), error);
    return error;
  }
  void SetUp() override { client.connect(acceptor.local_endpoint()); }

  asio::io_context context;
  tcp::acceptor acceptor{context, {asio::ip::address_v4::loopback(), 0}};
  tcp::socket client{context};
  std::vector<char> body = std::vector<char>(64 << 20);
  Signal never;
};

TEST_F(LargeResponse, ReachesAClientThatReadsSlowlyButSteadily) {
  size_t received = 0;
  std::thread reader([&] {
    const auto slowUntil = TimedStream::Clock::now() + Allowance + 1s;
    std::vector<char> piece(64 << 10);
    for (TimedStream::ErrorCode ended; !ended;) {
      received += asio::read(client, asio::buffer(piece), ended);
      if (TimedStream::Clock::now() < slowUntil)
        std::this_thread::sleep_for(100ms);
    }
  });
  EXPECT_FALSE(write());
  reader.join();
  EXPECT_EQ(received, body.size());
}

TEST_F(LargeResponse, IsGivenUpForAClientThatReadsNothing) {
  EXPECT_EQ(write(), asio::error::timed_out);
}

} // namespace
} // namespace mlxcel::server
