// A request that ends with an assistant message asks for the rest of that message.
#pragma once

#include "runtime/support/Json.h"
#include "runtime/text/MarkedText.h"
#include "runtime/text/ReplyFormat.h"

namespace mlxcel::text {

/// Takes the last of `messages` if the request wants it continued. Null otherwise.
Json takeUnfinished(Json &messages, const Json &request);

/// Adds the message to a prompt that opens its turn, as the model would have written it. Gives the
/// answer's part of it.
std::string appendUnfinished(MarkedText &prompt, ReplyFormat &format, const Json &message);

} // namespace mlxcel::text
