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
  /// Takes over the request's body, and its share of memory.
  explicit Body(HttpRequest &request);
  /// It can be large, and the wait for a reply long.
  void release();

  Json json;
  std::vector<std::string> remarks; // For the log.

  const Json &take(const std::string &name);
  std::optional<bool> flag(const std::string &name);
  std::optional<std::string> text(const std::string &name);
  std::optional<double> number(const std::string &name, double least,
                               double most = std::numeric_limits<float>::max());
  /// One past the range of an `int` is cut to it.
  std::optional<int> integer(const std::string &name, int least,
                             int most = std::numeric_limits<int>::max());

  std::vector<std::string> untakenFields() const;

  // For translating a body into another API's. Errors go on using the client's name for a field.
  Json remove(const std::string &name);
  void move(const std::string &from, const std::string &to) { set(to, remove(from), from); }
  /// Does nothing with a null.
  void set(const std::string &name, const Json &value, const std::string &clientsName);
  void call(const std::string &name, const std::string &clientsName);
  std::string clientsName(const std::string &name) const;

private:
  std::set<std::string> taken;
  std::map<std::string, std::string> clientsNames;
  std::shared_ptr<void> share;
};

[[noreturn]] void refuseField(const std::string &name, std::string_view problem);

/// `name` is the field that holds the list.
std::vector<int32_t> readTokenIds(const Json &list, const std::string &name);

} // namespace mlxcel::server
