#pragma once

#include "runtime/server/Job.h"
#include "runtime/server/ReplyWriter.h"
#include "runtime/server/responses/ResponsesRequest.h"

namespace mlxcel::server {

/// For OpenAI's /v1/responses.
std::unique_ptr<ReplyWriter> makeResponsesWriter(const Job &job, ResponsesContext context,
                                                 const std::string &modelName,
                                                 HttpResponse &response);

} // namespace mlxcel::server
