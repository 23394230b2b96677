#pragma once

#include "runtime/server/pool/ModelPool.h"

#include <map>
#include <mutex>

namespace mlxcel::server {

/// The counters behind /metrics. Safe from any thread.
class Metrics {
public:
  void record(const engine::Completion &completion);
  void recordRefusal(int status);

  /// In Prometheus's text format.
  std::string render(std::span<const ModelStatus> models) const;

private:
  mutable std::mutex mutex;
  std::map<engine::FinishReason, uint64_t> finished;
  std::map<int, uint64_t> refused;
  double promptTokens = 0, cachedTokens = 0, newTokens = 0, draftsProposed = 0, draftsAccepted = 0;
  double queueSeconds = 0, promptSeconds = 0, decodeSeconds = 0;
};

} // namespace mlxcel::server
