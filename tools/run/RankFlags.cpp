#include "tools/run/RankFlags.h"

#include "runtime/ranks/MeetingSettings.h"
#include "runtime/ranks/NcclSettings.h"
#include "runtime/ranks/Ranks.h"
#include "tools/run/ModelFlags.h"

namespace mlxcel {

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
