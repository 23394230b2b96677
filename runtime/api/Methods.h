// What the C API can be asked. Bodies are read, and replies gathered, by the server's own code.
#pragma once

#include "runtime/api/Session.h"
#include "runtime/support/Json.h"

namespace mlxcel::api {

/// Takes each part of an answer, as JSON text.
using Emit = std::function<void(std::string)>;

/// Returns when the answer is whole. Cancelling the thread ends it early.
void answer(Loaded &loaded, std::string_view method, std::string body, const Emit &emit);

} // namespace mlxcel::api
