// Declares `Json` without its definition, which is slow to compile. Include <nlohmann/json.hpp>
// only in the source files that read or build values.
#pragma once

#include "runtime/support/File.h"

#include <nlohmann/json_fwd.hpp>

#include <string_view>

namespace mlxcel {

/// Keeps the order of keys, which chat templates print.
using Json = nlohmann::ordered_json;

constexpr size_t MaxJsonDepth = 128;

/// Strict JSON, in time linear in its size, which `Json::parse` is not for large objects.
/// Errors start with `name` and give the line.
Json parseJson(std::string_view text, std::string_view name);

/// The same values in their binary form, under the same limit of depth.
Json parseCbor(std::string_view bytes, std::string_view name);

/// A file as Python or an editor wrote it: any Unicode encoding, and infinities and NaNs either
/// bare or as `{"__float__": "Infinity"}`.
Json readJsonFile(const Path &path);
/// Null when the file does not exist.
Json readOptionalJson(const Path &path);

/// Text that `readJsonFile` reads back equal. `Json::dump` would write infinities as null.
std::string dumpJsonFile(Json value);

/// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string compactJson(const Json &value);

/// Null when `object` lacks the key or is no object.
const Json &jsonMember(const Json &object, std::string_view key);

} // namespace mlxcel
