#include "codegen/Schedule.h"

#include "runtime/support/Error.h"

namespace mlxcel {

int ScheduleRequest::tile(const std::string &name, int low, int high) const {
  const auto found = tiles.find(name);
  if (found == tiles.end())
    fail("the tile '{}' is missing", name);
  if (found->second < low || found->second > high)
    fail("the tile '{}' must be from {} to {}, found {}", name, low, high, found->second);
  return int(found->second);
}

std::string constantsStruct(std::string_view name,
                            std::initializer_list<std::pair<const char *, int64_t>> constants) {
  std::string text = fmt::format("struct {} {{\n", name);
  for (const auto &[constant, value] : constants)
    text += fmt::format("  static constexpr {} {} = {};\n", value == int(value) ? "int" : "i64",
                        constant, value);
  return text + "};\n";
}

std::string numberedList(std::string_view stem, size_t count) {
  std::string list;
  for (size_t i = 0; i < count; ++i)
    list += fmt::format("{}{}{}", i ? ", " : "", stem, i);
  return "List<" + list + ">";
}

} // namespace mlxcel
