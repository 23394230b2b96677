// Talks to one repository on the hub: retries, redirects, the token, and what each refusal means.
#pragma once

#include "runtime/hub/Http.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"

#include <set>

namespace mlxcel {

/// No connection could be made, so a cached copy is the best that there is.
class HubUnreachable : public Error {
public:
  using Error::Error;
};

struct Listing {
  std::string commit;
  std::set<std::string> files;
};

struct RemoteFile {
  std::string name, url;
  std::string hash; // Hex digits: the contents' SHA-256, or their Git object id.
  uint64_t size = 0;
};

/// $HF_HOME, or its default.
Path hubHome();

bool isCommit(std::string_view text);

struct HubToken {
  std::string text;
  std::string origin; // A variable's name, or a file's path.
};

class HubClient {
public:
  explicit HubClient(std::string repository);

  Listing list(const std::string &revision);
  RemoteFile describe(const std::string &commit, const std::string &name);

  /// Continues `partial` until it holds at least the file's first `bytes`.
  void downloadStart(const RemoteFile &file, const Path &partial, uint64_t bytes);
  /// Continues `partial` until it holds the whole file with the right checksum.
  void download(const RemoteFile &file, const Path &partial);

private:
  FetchResponse follow(FetchRequest request, const std::string &bearer) const;
  /// With the token, and without it if the hub rejects it.
  FetchResponse ask(const FetchRequest &request);
  /// Repeats `attempt` while its failure may pass. `progress` is a count that grows with success.
  FetchResponse persist(std::string_view what, const std::function<FetchResponse()> &attempt,
                        const uint64_t &progress = 0) const;
  [[noreturn]] void refuse(std::string_view what, const FetchResponse &response) const;

  std::string repository, endpoint;
  HubToken token;
};

} // namespace mlxcel
