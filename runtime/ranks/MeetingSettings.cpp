#include "runtime/ranks/MeetingSettings.h"

#include "runtime/support/Environment.h"

namespace mlxcel {

constexpr size_t ShortestKey = 16;

std::optional<int64_t> fromMpi(const char *openMpi, const char *mpich) {
  const std::optional<int64_t> value = parseInteger(environmentText(openMpi));
  return value ? value : parseInteger(environmentText(mpich));
}

ranks::Meeting meetingOf(const Settings &settings) {
  const int ranks = int(settings.integer("tensor_parallel").value_or(1));
  if (ranks == 1) {
    if (settings.has("rank0") || settings.has("rank"))
      throw UsageError("--rank0 and --rank need --tensor-parallel, with the number of ranks");
    return {};
  }
  const int64_t processes = fromMpi("OMPI_COMM_WORLD_SIZE", "PMI_SIZE").value_or(1);
  if (processes > 1 && processes != ranks)
    throw UsageError(
        fmt::format("mpirun has started {} ranks, but --tensor-parallel is {}", processes, ranks));
  if (!settings.has("rank0")) {
    if (processes > 1 || settings.has("rank"))
      throw UsageError("ranks that are started apart need --rank0 HOST:PORT, where rank 0 listens");
    return {.ranks = ranks};
  }
  const std::string key = environmentText("MLXCEL_RANK_KEY");
  if (key.size() < ShortestKey)
    throw UsageError(fmt::format("give every rank the same MLXCEL_RANK_KEY, of {} characters or "
                                 "more, such as 'openssl rand -hex 16' prints",
                                 ShortestKey));
  return {settings.text("rank0"), key, ranks};
}

} // namespace mlxcel
