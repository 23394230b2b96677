// How the ranks meet, from the settings and from what mpirun puts in the environment.
#pragma once

#include "runtime/ranks/Meeting.h"
#include "runtime/settings/Settings.h"

namespace mlxcel {

/// A number as Open MPI's or MPICH's mpirun gives it, by its two variables' names.
std::optional<int64_t> fromMpi(const char *openMpi, const char *mpich);

ranks::Meeting meetingOf(const Settings &settings);

} // namespace mlxcel
