#pragma once

#include "runtime/server/Http.h"
#include "runtime/support/Json.h"

namespace mlxcel::server {

Json openAiError(const HttpError &error);
Json anthropicError(const HttpError &error);

} // namespace mlxcel::server
