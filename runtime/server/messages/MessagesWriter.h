#pragma once

#include "runtime/server/Job.h"
#include "runtime/server/ReplyWriter.h"

namespace mlxcel::server {

/// For Anthropic's /v1/messages.
std::unique_ptr<ReplyWriter> makeMessagesWriter(const Job &job, const std::string &modelName,
                                                HttpResponse &response);

} // namespace mlxcel::server
