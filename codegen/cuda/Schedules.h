// One schedule for each CUDA skeleton.
#pragma once

#include "codegen/Schedule.h"

namespace mlxcel::cuda {

/// The shared memory that each of `resident` blocks on one multiprocessor may have.
int sharedBytesOf(const Target &target, int resident);

/// Nothing if several rows do not fit a block's shared memory.
std::optional<Schedule> scheduleMatvec(const MatmulShape &shape, const ScheduleRequest &request);
Schedule scheduleMatmul(const MatmulShape &shape, const ScheduleRequest &request);
Schedule schedulePrefillMatmul(const MatmulShape &shape, const ScheduleRequest &request);
/// It settles the stored state as decode does: by `lanes` to a column, in `blocksPerHead` blocks.
Schedule schedulePrefillRecurrence(const RecurrenceShape &shape, const ScheduleRequest &request,
                                   int lanes, int blocksPerHead);
Schedule schedule(const MapShape &shape, const ScheduleRequest &request);
Schedule schedule(const GatherShape &shape, const ScheduleRequest &request);
Schedule schedule(const TopKShape &shape, const ScheduleRequest &request);
Schedule schedule(const TopRunsShape &shape, const ScheduleRequest &request);
Schedule schedule(const AttentionShape &shape, const ScheduleRequest &request);
Schedule schedule(const RecurrenceShape &shape, const ScheduleRequest &request);
Schedule schedule(const SampleShape &shape, const ScheduleRequest &request);

} // namespace mlxcel::cuda
