// The IR names entries and exchange buffers. A plan knows them by type, and this is the dictionary.
#pragma once

#include "runtime/plan/Plan.h"

namespace mlxcel {

/// Nothing for an entry that the engine would never run.
std::optional<Entry::Kind> entryKindNamed(std::string_view name);
const char *entryName(Entry::Kind kind);

Entry::Port::Role portRoleNamed(std::string_view name);

} // namespace mlxcel
