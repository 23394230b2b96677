#include "tools/run/RankFlags.h"

#include "runtime/ranks/NcclSettings.h"
#include "runtime/ranks/Ranks.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Text.h"
#include "tools/run/ModelFlags.h"

namespace mlxcel {
namespace {

constexpr size_t ShortestKey = 16;

/// As Open MPI's or MPICH's mpirun gives it.
std::optional<int64_t> fromMpi(const char *openMpi, const char *mpich) {
  const std::optional<int64_t> value = parseInteger(environmentText(openMpi));
  return value ? value : parseInteger(environmentText(mpich));
}

} // namespace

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

bool followIfAsked(const Settings &given) {
  if (given.isOn("follow")) {
    ranks::followParent();
    return true;
  }
  const int64_t rank =
      given.integer("rank").value_or(fromMpi("OMPI_COMM_WORLD_RANK", "PMI_RANK").value_or(0));
  if (rank == 0 || !given.has("model"))
    return false;
  Settings settings = given; // Its model.toml may be what asks for ranks.
  const LocatedModel located = locateModel(settings);
  engine::LoadOptions options = loadOptions(settings, /*draftsByDefault=*/true);
  if (options.meeting.ranks == 1)
    return false;
  if (rank >= options.meeting.ranks)
    throw UsageError(fmt::format("there is no rank {} among {}", rank, options.meeting.ranks));
  if (const auto local = fromMpi("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID");
      local && (options.device == "auto" || options.device == "cuda") && !ranks::ranksShareGpu())
    options.device = fmt::format("cuda:{}", *local);
  engine::followRank0(located, options, int(rank));
  return true;
}

} // namespace mlxcel
