// The fields that say how a reply is generated, whichever route it was asked for by.
#pragma once

#include "runtime/engine/Request.h"

namespace mlxcel::engine {
class Model;
} // namespace mlxcel::engine

namespace mlxcel::text {
struct ChatPrompt;
} // namespace mlxcel::text

namespace mlxcel::server {

class Body;

/// Gives `request` the body's sampling, limits and constraint. `chat` is null for a plain
/// completion. Its reply's format learns what follows the grammar.
engine::Request readRequestFields(Body &body, engine::Request request, const engine::Model &model,
                                  text::ChatPrompt *chat);

} // namespace mlxcel::server
