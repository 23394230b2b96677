#pragma once

#include "runtime/server/Job.h"
#include "runtime/server/ReplyWriter.h"

namespace mlxcel::server {

/// For /v1/chat/completions and /v1/completions.
std::unique_ptr<ReplyWriter> makeCompletionWriter(const Job &job, Body &body,
                                                  const engine::Model &model,
                                                  HttpResponse &response);

} // namespace mlxcel::server
