#include "runtime/text/JsonFields.h"

namespace mlxcel {

const Json &member(const Json &object, std::string_view key) {
  static const Json absent;
  if (object.is_object())
    for (const auto &[name, value] : object.get_ref<const Json::object_t &>())
      if (name == key)
        return value;
  return absent;
}

std::string_view textMember(const Json &object, std::string_view key) {
  const Json &value = member(object, key);
  return value.is_string() ? value.get_ref<const std::string &>() : std::string_view();
}

Json readOptionalJson(const Path &path) { return exists(path) ? readJsonFile(path) : Json(); }

} // namespace mlxcel
