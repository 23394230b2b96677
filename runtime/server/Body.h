#pragma once

#include "runtime/server/Http.h"
#include "runtime/text/JsonFields.h"

#include <limits>
#include <optional>
#include <set>

namespace mlxcel::server {

/// A request's JSON object. A field of the wrong type or range is a 400 that names it, and a null
/// one is absent. Remembers which fields were asked for.
class Body {
public:
  explicit Body(std::string_view text);

  Json json;

  const Json &take(const std::string &name);
  std::optional<bool> flag(const std::string &name);
  std::optional<std::string> text(const std::string &name);
  std::optional<double> number(const std::string &name, double least,
                               double most = std::numeric_limits<float>::max());
  /// One past the range of an `int` is cut to it.
  std::optional<int> integer(const std::string &name, int least,
                             int most = std::numeric_limits<int>::max());

  std::vector<std::string> untakenFields() const;

private:
  std::set<std::string> taken;
};

[[noreturn]] void refuseField(const std::string &name, std::string_view problem);

/// `name` is the field that holds the list.
std::vector<int32_t> readTokenIds(const Json &list, const std::string &name);

/// Text that is not UTF-8 becomes U+FFFD.
std::string serialize(const Json &value);

} // namespace mlxcel::server
