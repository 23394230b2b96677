#include "catalog/Architectures.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace mlxcel {

static const std::vector<std::vector<std::string_view>> &architecturesByFamily() {
  static const std::vector<std::vector<std::string_view>> All = {
#define FAMILY(Name, ...) std::initializer_list<std::string_view>{__VA_ARGS__},
#include "catalog/Families.def"
#undef FAMILY
  };
  return All;
}

std::string architectureOf(const Json &config) {
  for (const char *key : {"general.architecture", "model_type"})
    if (const Json &name = jsonMember(config, key); name.is_string())
      return name.get<std::string>();
  return "";
}

std::optional<size_t> familyIndex(std::string_view architecture) {
  const auto &families = architecturesByFamily();
  for (size_t index = 0; index < families.size(); ++index)
    if (std::ranges::count(families[index], architecture))
      return index;
  return std::nullopt;
}

void checkArchitecture(const Json &config, std::string_view place) {
  if (const std::string name = architectureOf(config); !name.empty() && !familyIndex(name)) {
    std::vector<std::string> known;
    for (const auto &names : architecturesByFamily())
      known.emplace_back(names.front());
    fail("{}: unknown architecture '{}'. The known ones are {}", place, printable(name),
         join(known, ", "));
  }
  // Such a file has every tensor in its usual shape, and would give nonsense.
  for (const auto &[key, value] : config.items())
    if (key.starts_with("prism.hadamard."))
      fail("{}: its weights are in a rotated basis ({}), which is not supported", place,
           printable(key));
}

} // namespace mlxcel
