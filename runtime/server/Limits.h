// docs/server.md states each of these.
#pragma once

#include <chrono>
#include <cstddef>

namespace mlxcel::server::limits {

constexpr size_t HeaderBytes = 32 << 10;
constexpr size_t BodyBytes = 16 << 20;
/// For a model that reads images. Clients send a conversation's photographs again with each turn.
constexpr size_t BodyBytesWithImages = 64 << 20;
/// As many of the largest bodies may be read or parsed at once. Small ones do not count.
constexpr size_t BodiesTogether = 3;
constexpr size_t SmallBodyBytes = 16 << 10;
constexpr size_t Connections = 512;
constexpr size_t QueuedChoices = 256;
constexpr size_t ChoicesPerRequest = 128;
constexpr size_t StopStrings = 64;
constexpr size_t StopStringBytes = 1024;
constexpr size_t StopTokens = 1024;
constexpr size_t TemplateVariables = 256;
constexpr int TopLogprobs = 20;
constexpr size_t EchoedLogprobs = 2'000'000;
constexpr size_t DetokenizedIds = 2'000'000;
/// A longer response is sent in chunks.
constexpr size_t BufferedBytes = 1 << 20;

/// Of one text that the chat page has rendered.
constexpr size_t MarkdownBytes = 256 << 10;
constexpr size_t MarkdownMemory = 64 << 20;
constexpr std::chrono::seconds MarkdownTime{3};

/// For a request to arrive, and for a client to take more of a response.
constexpr std::chrono::seconds Patience{60};
/// For the replies under way when the server is told to stop.
constexpr std::chrono::seconds Grace{5};

} // namespace mlxcel::server::limits
