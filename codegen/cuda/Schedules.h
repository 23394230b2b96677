// One schedule for each CUDA skeleton.
#pragma once

#include "codegen/Schedule.h"

namespace mlxcel::cuda {

Schedule scheduleMatvec(const MatmulShape &shape, const ScheduleRequest &request);
Schedule schedulePrefillMatmul(const MatmulShape &shape, const ScheduleRequest &request);
Schedule schedule(const MapShape &shape, const ScheduleRequest &request);
Schedule schedule(const GatherShape &shape, const ScheduleRequest &request);
Schedule schedule(const TopKShape &shape, const ScheduleRequest &request);
Schedule schedule(const AttentionShape &shape, const ScheduleRequest &request);
Schedule schedule(const RecurrenceShape &shape, const ScheduleRequest &request);
Schedule schedule(const SampleShape &shape, const ScheduleRequest &request);

} // namespace mlxcel::cuda
