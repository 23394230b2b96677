#pragma once

namespace mlxcel::server {

class Body;

/// Turns a body of Anthropic's /v1/messages into one of /v1/chat/completions. Fields that mean the
/// same in both stay, as do our own.
void translateMessagesRequest(Body &body);

} // namespace mlxcel::server
