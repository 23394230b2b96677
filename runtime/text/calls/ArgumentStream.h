#pragma once

#include "runtime/text/ReplyFormat.h"
#include "runtime/text/calls/ValueSchema.h"

#include <memory>

namespace mlxcel::text {

/// Turns a call's arguments into JSON text as they come. It relies on a grammar to keep them well
/// formed, for what it has given cannot be taken back.
class ArgumentStream {
public:
  static std::unique_ptr<ArgumentStream> make(ToolSyntax syntax, const ValueSchema &schema);
  virtual ~ArgumentStream() = default;

  /// Takes what it can of `text`, and adds that to `json`. True once the arguments have ended.
  virtual bool read(std::string_view &text, std::string &json) = 0;
};

} // namespace mlxcel::text
