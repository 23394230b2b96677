#pragma once

#include "runtime/server/Http.h"
#include "runtime/server/Inbox.h"
#include "runtime/server/Job.h"

namespace mlxcel::server {

/// Follows a submitted job to its end, as one JSON response or as server-sent events.
void answer(Job &job, Inbox &inbox, const std::string &modelName, HttpResponse &response);

/// In OpenAI's shape.
std::string errorBody(const HttpError &error);

} // namespace mlxcel::server
