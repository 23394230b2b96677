// Which models can be run, as far as a config tells. That is known before a download.
#pragma once

#include "runtime/support/Json.h"

#include <optional>
#include <string>

namespace mlxcel {

/// `model_type`, or a GGUF's architecture. Empty when the config has neither.
std::string architectureOf(const Json &config);

/// The line of Families.def that reads it, from 0.
std::optional<size_t> familyIndex(std::string_view architecture);

/// Fails, naming `place`, when the config describes a model that no family computes.
void checkArchitecture(const Json &config, std::string_view place);

} // namespace mlxcel
