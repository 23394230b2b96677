#include "runtime/text/JsonFields.h"

namespace mlxcel::text {

std::string_view textMember(const Json &object, std::string_view key) {
  const Json &value = jsonMember(object, key);
  return value.is_string() ? value.get_ref<const std::string &>() : std::string_view();
}

const Json *followReference(const Json &root, std::string_view reference) {
  if (!reference.starts_with('#'))
    return nullptr;
  try {
    return &root.at(Json::json_pointer(std::string(reference.substr(1))));
  } catch (const Json::exception &) {
    return nullptr;
  }
}

std::string compactJson(const Json &value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

} // namespace mlxcel::text
