#include "runtime/hub/Http.h"

#include "runtime/support/Cancellation.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <curl/curl.h>

#include <memory>

namespace mlxcel {
namespace {

template <typename T, auto Release>
using Handle = std::unique_ptr<T, decltype([](T *handle) { Release(handle); })>;

struct Transfer {
  const FetchRequest &request;
  CURL *curl;
  FetchResponse response;
  std::exception_ptr thrown; // Exceptions must not cross libcurl's frames.
  bool connected = false;

  int status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return static_cast<int>(code);
  }
};

int onConnected(void *context, char *, char *, int, int) {
  static_cast<Transfer *>(context)->connected = true;
  return CURL_PREREQFUNC_OK;
}

size_t onHeader(char *bytes, size_t, size_t count, void *context) {
  const std::string_view line(bytes, count);
  auto &headers = static_cast<Transfer *>(context)->response.headers;
  if (line.starts_with("HTTP/"))
    headers.clear(); // Those so far were a proxy's.
  else if (const size_t colon = line.find(':'); colon != std::string_view::npos)
    headers[lowerCase(line.substr(0, colon))] = trimSpace(line.substr(colon + 1));
  return count;
}

size_t onBody(char *bytes, size_t, size_t count, void *context) {
  auto &transfer = *static_cast<Transfer *>(context);
  try {
    if (transfer.status() / 100 == 2)
      transfer.request.body(transfer.status(), {bytes, count});
    return count;
  } catch (...) {
    transfer.thrown = std::current_exception();
    return 0;
  }
}

/// Called each second even when no bytes come. Anything but 0 ends the transfer.
int onProgress(void *, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return threadCancellation.stop_requested();
}

void setLimitsAndTrust(CURL *curl) {
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 19);
  const long patience =
      std::max(30L, std::strtol(environmentText("HF_HUB_DOWNLOAD_TIMEOUT").c_str(), nullptr, 10));
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 20L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, patience);
  // The variables with which Python's and curl's own clients are told of a company's certificates.
  for (const char *name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"})
    if (const std::string bundle = environmentText(name); !bundle.empty())
      curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
}

/// Empty when `url` is malformed.
std::string origin(const std::string &url) {
  const Handle<CURLU, curl_url_cleanup> parsed(curl_url());
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_GUESS_SCHEME) != CURLUE_OK)
    return "";
  std::string parts;
  for (const CURLUPart part : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) {
    char *text = nullptr;
    if (curl_url_get(parsed.get(), part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK)
      return "";
    parts += lowerCase(text) + " ";
    curl_free(text);
  }
  return parts;
}

} // namespace

std::string FetchResponse::header(const std::string &name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

FetchResponse exchange(const FetchRequest &request) {
  // One handle a thread keeps its connections open between requests.
  thread_local const Handle<CURL, curl_easy_cleanup> Session(curl_easy_init());
  CURL *curl = Session.get();
  if (!curl)
    fail("cannot start libcurl");
  Transfer transfer{request, curl};
  char detail[CURL_ERROR_SIZE] = "";
  setLimitsAndTrust(curl);
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "mlxcel");
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.body ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, onConnected);
  curl_easy_setopt(curl, CURLOPT_PREREQDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, onHeader);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, onBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, onProgress);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (const std::string last = request.until ? std::to_string(request.until - 1) : "";
      request.from || request.until)
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-{}", request.from, last).c_str());
  if (!request.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, static_cast<long>(CURLAUTH_BEARER));
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }

  const CURLcode result = curl_easy_perform(curl);
  FetchResponse &response = transfer.response;
  response.status = transfer.status();
  if (result != CURLE_OK)
    response.failure = *detail ? detail : curl_easy_strerror(result);
  response.unreachable =
      result != CURLE_OK && (result == CURLE_COULDNT_CONNECT || !transfer.connected);
  if (char *next = nullptr;
      curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &next) == CURLE_OK && next)
    response.location = next;
  curl_easy_reset(curl);
  throwIfCancelled();
  if (transfer.thrown)
    std::rethrow_exception(transfer.thrown);
  return std::move(response);
}

bool sameOrigin(const std::string &first, const std::string &second) {
  return !origin(first).empty() && origin(first) == origin(second);
}

std::string percentEncode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if ((byte < 128 && std::isalnum(byte)) || std::string_view("-._~").find(letter) < 4 ||
        kept.find(letter) < kept.size())
      encoded += letter;
    else
      encoded += fmt::format("%{:02X}", byte);
  }
  return encoded;
}

} // namespace mlxcel
