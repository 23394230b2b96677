#include "runtime/hub/HubClient.h"

#include "runtime/hub/HubReference.h"
#include "runtime/support/Digest.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Json.h"
#include "runtime/support/Log.h"
#include "runtime/support/MappedFile.h"
#include "runtime/support/OutputFile.h"
#include "runtime/support/Progress.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>
#include <openssl/evp.h>

#include <charconv>
#include <regex>
#include <thread>

namespace mlxcel {
namespace {

constexpr int MaxRedirects = 10;
constexpr int MaxAttempts = 5;
constexpr uint64_t MaxWaitSeconds = 300; // The hub counts requests over five minutes.
constexpr size_t MaxListingBytes = 64 << 20;
constexpr size_t Sha1Digits = 40, Sha256Digits = 64;

bool isHex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

std::optional<uint64_t> toInteger(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

HubToken unverifiedToken() {
  for (const char *variable : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})
    if (const std::string text = environmentText(variable); !text.empty())
      return {text, variable};
  const std::string chosen = environmentText("HF_TOKEN_PATH");
  const Path file = chosen.empty() ? hubHome() / "token" : expandHome(chosen);
  if (std::error_code ignored;
      environmentFlag("HF_HUB_DISABLE_IMPLICIT_TOKEN") || !exists(file, ignored))
    return {};
  return {readTextFile(file), file};
}

HubToken findToken() {
  HubToken token = unverifiedToken();
  token.text = trimSpace(token.text);
  if (std::ranges::any_of(token.text, [](char letter) { return letter <= ' ' || letter > '~'; }))
    fail("the hub token holds a space or a character that no token has; check {}", token.origin);
  return token;
}

/// From `Retry-After: 3`, or from `RateLimit: "api";r=0;t=3` when that limit is the cause.
std::optional<uint64_t> secondsToWait(const FetchResponse &response) {
  if (const std::optional<uint64_t> seconds = toInteger(response.header("retry-after")))
    return seconds;
  const std::string limit = response.header("ratelimit");
  static const std::regex Reset(R"(;\s*t=(\d{1,9}))");
  if (std::smatch found; response.status == 429 && std::regex_search(limit, found, Reset))
    return toInteger(found.str(1));
  return std::nullopt;
}

bool matchesChecksum(const Path &path, const std::string &hash) {
  const bool git = hash.size() == Sha1Digits;
  if (!git && hash.size() != Sha256Digits)
    return true; // A mirror's own tag, which says nothing of the contents.
  const MappedFile file(path);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX *)> context(EVP_MD_CTX_new(),
                                                                    EVP_MD_CTX_free);
  EVP_DigestInit_ex(context.get(), git ? EVP_sha1() : EVP_sha256(), nullptr);
  if (const std::string header = fmt::format("blob {}", file.size()); git)
    EVP_DigestUpdate(context.get(), header.c_str(), header.size() + 1);
  constexpr size_t Piece = 8 << 20;
  for (size_t at = 0; at < file.size(); at += Piece) {
    const size_t count = std::min(Piece, file.size() - at);
    EVP_DigestUpdate(context.get(), file.data() + at, count);
    MappedFile::release(file.data() + at, count);
  }
  unsigned char sum[EVP_MAX_MD_SIZE] = {};
  EVP_DigestFinal_ex(context.get(), sum, nullptr);
  std::string hex;
  for (size_t i = 0; i < hash.size() / 2; ++i)
    hex += fmt::format("{:02x}", sum[i]);
  return hex == hash;
}

} // namespace

Path hubHome() {
  const std::string home = environmentText("HF_HOME");
  return home.empty() ? userCacheFolder() / "huggingface" : expandHome(home);
}

bool isCommit(std::string_view text) { return isHex(text, Sha1Digits); }

HubClient::HubClient(std::string repository)
    : repository(std::move(repository)), endpoint(environmentText("HF_ENDPOINT")),
      token(findToken()) {
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  if (endpoint.empty())
    endpoint = "https://huggingface.co";
}

FetchResponse HubClient::follow(FetchRequest request, const std::string &bearer) const {
  for (int hop = 0; hop <= MaxRedirects; ++hop) {
    request.token = sameOrigin(request.url, endpoint) ? bearer : "";
    FetchResponse response = exchange(request);
    // The redirect to a large file's storage is what carries its checksum and size.
    const bool described = !request.body && response.headers.contains("x-linked-size");
    if (response.location.empty() || described)
      return response;
    request.url = response.location;
  }
  fail("{}: the hub redirected more than {} times", repository, MaxRedirects);
}

FetchResponse HubClient::ask(const FetchRequest &request) {
  FetchResponse response = follow(request, token.text);
  if (response.status != 401 || token.text.empty())
    return response;
  // The hub refuses a revoked token even where it needs none.
  FetchResponse anonymous = follow(request, "");
  if (anonymous.status == 401 || anonymous.status == 403 || anonymous.status == 404)
    return response;
  note("warning: going on without the token in {}, which the hub rejects", token.origin);
  token = {};
  return anonymous;
}

FetchResponse HubClient::persist(std::string_view what,
                                 const std::function<FetchResponse()> &attempt,
                                 const uint64_t &progress) const {
  uint64_t furthest = progress;
  for (int failures = 0;;) {
    FetchResponse response = attempt();
    if (response.isSuccess() || !response.location.empty())
      return response;
    if (progress > furthest) {
      furthest = progress;
      failures = 0;
      continue;
    }
    const bool passing = response.status == 408 || response.status == 429 ||
                         response.status >= 500 ||
                         (!response.failure.empty() && !response.unreachable);
    const uint64_t seconds = secondsToWait(response).value_or(1u << failures);
    if (!passing || ++failures == MaxAttempts || seconds > MaxWaitSeconds)
      refuse(what, response);
    note("{}: {}; trying again in {} s", repository,
         response.failure.empty() ? fmt::format("HTTP {}", response.status) : response.failure,
         seconds);
    std::this_thread::sleep_for(std::chrono::seconds(seconds));
  }
}

void HubClient::refuse(std::string_view what, const FetchResponse &response) const {
  if (response.unreachable)
    throw HubUnreachable(
        fmt::format("cannot reach the hub for {}: {}", repository, response.failure));
  if (!response.failure.empty())
    fail("{}: fetching {} broke off: {}. Run again to resume", repository, what, response.failure);
  const int status = response.status;
  const std::string code = response.header("x-error-code");
  const std::string advice =
      token.text.empty()
          ? "set HF_TOKEN"
          : fmt::format("check that the token in {} is valid and has access", token.origin);
  if (code == "GatedRepo")
    fail("{} is gated (HTTP {}): accept its terms on the hub, and {}", repository, status, advice);
  if (status == 401 || status == 403)
    fail("{} is not a path here, and the hub refuses it (HTTP {}). Check the name; if it is "
         "private or gated, {}",
         repository, status, advice);
  if (status == 404)
    fail("{}: {} was not found on the hub (HTTP 404), nor is it a path here", repository, what);
  if (status == 429)
    fail("{}: the hub is limiting requests (HTTP 429); try again later{}", repository,
         token.text.empty() ? ", or set HF_TOKEN" : "");
  fail("{}: the hub answered HTTP {} for {}", repository, status, what);
}

Listing HubClient::list(const std::string &revision) {
  std::string body;
  const FetchRequest request{.url = fmt::format("{}/api/models/{}/revision/{}", endpoint,
                                                repository, percentEncode(revision)),
                             .body = [&](int, std::string_view bytes) {
                               body += bytes;
                               if (body.size() > MaxListingBytes)
                                 fail("{}: the hub's list of files is over {}", repository,
                                      humanBytes(MaxListingBytes));
                             }};
  persist(revision == "main" ? "the repository" : "the revision " + revision, [&] {
    body.clear();
    return ask(request);
  });
  const Json answer = parseJson(body, "the hub's answer for " + repository);
  const Json &commit = jsonMember(answer, "sha");
  if (!commit.is_string() || !isCommit(commit.get<std::string>()))
    fail("{}: the hub's answer names no commit", repository);
  Listing listing{commit.get<std::string>()};
  for (const Json &file : jsonMember(answer, "siblings"))
    if (const auto *name = jsonMember(file, "rfilename").get_ptr<const std::string *>();
        name && isSafeRelativePath(*name))
      listing.files.insert(*name);
  return listing;
}

RemoteFile HubClient::describe(const std::string &commit, const std::string &name) {
  RemoteFile file{name, fmt::format("{}/{}/resolve/{}/{}", endpoint, repository, commit,
                                    percentEncode(name, "/"))};
  const FetchResponse response = persist(printable(name), [&] { return ask({file.url}); });
  const bool linked = response.headers.contains("x-linked-size");
  const auto size = toInteger(response.header(linked ? "x-linked-size" : "content-length"));
  if (!size)
    fail("{}: the hub gives no size for {}", repository, printable(name));
  file.size = *size;
  file.hash =
      response.header(response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  std::erase_if(file.hash,
                [](char letter) { return letter == '"' || letter == 'W' || letter == '/'; });
  if (!isHex(file.hash, Sha1Digits) && !isHex(file.hash, Sha256Digits))
    file.hash = digest({commit, name});
  return file;
}

void HubClient::downloadStart(const RemoteFile &file, const Path &partial, uint64_t bytes) {
  const std::string name = printable(file.name);
  OutputFile output(partial);
  if (output.size() > file.size)
    output.resize(0);
  uint64_t done = output.size();
  requireDiskSpace(partial.parent_path(), file.size - done);
  if (done >= bytes)
    return;
  Progress progress(fmt::format("Downloading {}{}/{}", bytes < file.size ? "the header of " : "",
                                repository, name),
                    bytes);
  bool starting = false;
  const auto append = [&](int status, std::string_view piece) {
    if (std::exchange(starting, false) && status != 206)
      output.resize(done = 0); // This server ignores ranges.
    if (piece.size() > file.size - done)
      fail("{}: {} is longer than the {} bytes that the hub announced", repository, name,
           file.size);
    output.write(done, piece);
    done += piece.size();
    progress.update(std::min(done, bytes));
  };
  const auto attempt = [&] {
    starting = true;
    FetchResponse response = ask(
        {.url = file.url, .from = done, .until = bytes < file.size ? bytes : 0, .body = append});
    if (done >= bytes)
      return FetchResponse{200};
    if (response.isSuccess())
      response.failure = "the connection closed early";
    return response;
  };
  persist(name, attempt, done);
}

void HubClient::download(const RemoteFile &file, const Path &partial) {
  const bool resumed = OutputFile(partial).size() > 0;
  downloadStart(file, partial, file.size);
  OutputFile(partial).flush();
  if (matchesChecksum(partial, file.hash))
    return;
  std::filesystem::remove(partial);
  if (!resumed)
    fail("{}: {} arrived with the wrong checksum, and was discarded", repository,
         printable(file.name));
  download(file, partial); // The part that was kept may have been the damaged one.
}

} // namespace mlxcel
