#include "runtime/text/JsonFields.h"

namespace mlxcel::text {

std::string_view textMember(const Json &object, std::string_view key) {
  const Json &value = jsonMember(object, key);
  return value.is_string() ? value.get_ref<const std::string &>() : std::string_view();
}

Json readOptionalJson(const Path &path) { return exists(path) ? readJsonFile(path) : Json(); }

} // namespace mlxcel::text
