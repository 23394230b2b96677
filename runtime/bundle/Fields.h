// Turns structs into JSON values and back, by the names of their fields.
#pragma once

#include "runtime/support/Error.h"
#include "runtime/support/Json.h"
#include "runtime/support/Text.h"

#include <nlohmann/json.hpp>

#include <optional>
#include <variant>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and members
#define MLXCEL_VISIT_FIELD(field) visit(#field, record.field);

/// Lists a struct's fields. A list that misses one does not compile, since the binding fails.
#define MLXCEL_FIELDS(Type, ...)                                                                   \
  template <>                                                                                      \
  struct fields::Of<Type> {                                                                        \
    static void each(auto &record, const auto &visit) {                                            \
      [[maybe_unused]] auto &[__VA_ARGS__] = record;                                               \
      NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(MLXCEL_VISIT_FIELD, __VA_ARGS__))                   \
    }                                                                                              \
  };

/// Names an enum's values, or a variant's alternatives, in their order.
#define MLXCEL_NAMES(Type, ...)                                                                    \
  template <>                                                                                      \
  struct fields::Of<Type> {                                                                        \
    static constexpr std::array Names = {__VA_ARGS__};                                             \
  };
// NOLINTEND(bugprone-macro-parentheses)

namespace mlxcel::fields {

template <typename Type>
struct Of {};

template <typename Type>
concept Named = requires { Of<Type>::Names; };
template <typename Type>
concept Listed = requires(Type &record) { Of<Type>::each(record, [](auto &&...) {}); };
template <typename Type>
concept Optional = std::same_as<Type, std::optional<typename Type::value_type>>;
template <typename Type>
concept ListOfRecords = Listed<std::ranges::range_value_t<Type>>;

/// A name that a later release added must not pass for another.
template <Named Type>
size_t indexOfName(const std::string &name) {
  const auto &names = Of<Type>::Names;
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    fail("it uses '{}', which this version of mlxcel does not know", printable(name));
  return found - names.begin();
}

template <typename Type>
Json write(const Type &value) {
  Json json;
  if constexpr (Named<Type> && std::is_enum_v<Type>) {
    json = Of<Type>::Names.at(size_t(value));
  } else if constexpr (Named<Type>) {
    std::visit([&](const auto &held) { json[Of<Type>::Names.at(value.index())] = write(held); },
               value);
  } else if constexpr (Listed<Type>) {
    Of<Type>::each(value, [&](const char *name, const auto &field) { json[name] = write(field); });
  } else if constexpr (Optional<Type>) {
    json = value ? write(*value) : Json();
  } else if constexpr (ListOfRecords<Type>) {
    json = Json::array();
    for (const auto &element : value)
      json.push_back(write(element));
  } else if constexpr (!std::is_empty_v<Type>) {
    json = value;
  }
  return json;
}

template <typename Type>
void read(const Json &json, Type &value) {
  if constexpr (Named<Type> && std::is_enum_v<Type>) {
    value = Type(indexOfName<Type>(json.get<std::string>()));
  } else if constexpr (Named<Type>) {
    for (const auto &[name, held] : json.get_ref<const Json::object_t &>())
      [&]<size_t... Index>(std::index_sequence<Index...>, size_t chosen) {
        ((Index == chosen ? read(held, value.template emplace<Index>()) : void()), ...);
      }(std::make_index_sequence<std::variant_size_v<Type>>(), indexOfName<Type>(name));
  } else if constexpr (Listed<Type>) {
    const auto &object = json.get_ref<const Json::object_t &>();
    Of<Type>::each(value, [&](const char *name, auto &field) {
      if (const auto found = object.find(name); found != object.end())
        read(found->second, field);
    });
  } else if constexpr (Optional<Type>) {
    if (!json.is_null())
      read(json, value.emplace());
  } else if constexpr (ListOfRecords<Type>) {
    if constexpr (requires { value.resize(0); })
      value.resize(json.size());
    for (size_t index = 0; index < value.size(); ++index)
      read(json.at(index), value[index]);
  } else if constexpr (!std::is_empty_v<Type>) {
    json.get_to(value);
  }
}

} // namespace mlxcel::fields
