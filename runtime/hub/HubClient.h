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

class HubClient {
public:
  explicit HubClient(std::string repository);

  Listing list(const std::string &revision) const;
  RemoteFile describe(const std::string &commit, const std::string &name) const;

  /// Continues `partial` until it holds the whole file with the right checksum.
  void download(const RemoteFile &file, const Path &partial) const;

private:
  FetchResponse follow(FetchRequest request) const;
  /// Repeats `attempt` while its failure may pass. `progress` is a count that grows with success.
  FetchResponse persist(std::string_view what, const std::function<FetchResponse()> &attempt,
                        const uint64_t &progress = 0) const;
  [[noreturn]] void refuse(std::string_view what, const FetchResponse &response) const;

  std::string repository, endpoint, token;
};

} // namespace mlxcel
