#include "runtime/server/Body.h"

#include "runtime/support/FieldError.h"

#include <cmath>

namespace mlxcel::server {

void refuseField(const std::string &name, std::string_view problem) {
  throw FieldError(name, std::string(problem));
}

Body::Body(HttpRequest &request) : share(std::move(request.bodyShare)) {
  json = parseJson(std::string(std::move(request.body)), "the body");
  if (!json.is_object())
    fail("the body must be a JSON object");
}

void Body::release() {
  json = nullptr;
  share = nullptr;
}

const Json &Body::take(const std::string &name) {
  taken.insert(name);
  return jsonMember(json, name);
}

std::optional<bool> Body::flag(const std::string &name) {
  const Json &value = take(name);
  if (value.is_null())
    return std::nullopt;
  if (!value.is_boolean())
    refuseField(name, "must be true or false");
  return value.get<bool>();
}

std::optional<std::string> Body::text(const std::string &name) {
  const Json &value = take(name);
  if (value.is_null())
    return std::nullopt;
  if (!value.is_string())
    refuseField(name, "must be a string");
  return value.get<std::string>();
}

std::optional<double> Body::number(const std::string &name, double least, double most) {
  const Json &value = take(name);
  if (value.is_null())
    return std::nullopt;
  if (!value.is_number() || value.get<double>() < least || value.get<double>() > most)
    refuseField(name, most < std::numeric_limits<float>::max()
                          ? fmt::format("must be a number from {} to {}", least, most)
                          : fmt::format("must be a number of at least {}", least));
  return value.get<double>();
}

std::optional<int> Body::integer(const std::string &name, int least, int most) {
  constexpr int Largest = std::numeric_limits<int>::max();
  const Json &value = take(name);
  if (value.is_null())
    return std::nullopt;
  double number = value.is_number() ? std::min<double>(value.get<double>(), Largest) : NAN;
  if (number != std::floor(number) || number < least || number > most)
    refuseField(name, most < Largest ? fmt::format("must be an integer from {} to {}", least, most)
                                     : fmt::format("must be an integer of at least {}", least));
  return static_cast<int>(number);
}

std::vector<std::string> Body::untakenFields() const {
  std::vector<std::string> names;
  for (const auto &[name, value] : json.get_ref<const Json::object_t &>())
    if (!value.is_null() && !taken.contains(name))
      names.push_back(name);
  return names;
}

Json Body::remove(const std::string &name) {
  Json value = std::move(json[name]);
  json.erase(name);
  return value;
}

void Body::set(const std::string &name, const Json &value, const std::string &clientsName) {
  if (value.is_null())
    return;
  json[name] = value;
  call(name, clientsName);
}

void Body::call(const std::string &name, const std::string &clientsName) {
  clientsNames[name] = clientsName;
}

std::string Body::clientsName(const std::string &name) const {
  const auto found = clientsNames.find(name);
  return found == clientsNames.end() ? name : found->second;
}

std::vector<int32_t> readTokenIds(const Json &list, const std::string &name) {
  if (!list.is_array())
    refuseField(name, "must be a list of token ids");
  std::vector<int32_t> ids;
  for (const Json &id : list) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() > INT32_MAX)
      refuseField(name, "holds something that is not a token id");
    ids.push_back(id.get<int32_t>());
  }
  return ids;
}

} // namespace mlxcel::server
