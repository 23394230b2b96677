// The table of settings. Commands pick their flags from it, model.toml's [run] is checked against
// it, and the server reads a request's fields by it.
#pragma once

#include "runtime/settings/Option.h"

namespace mlxcel {

enum class OptionGroup : uint8_t {
  Model, // Of every command that takes one.
  Input,
  Sampler, // All that a request may set too.
  Template,
  Draft,
  // Of one command each.
  Generate,
  Serve,
  Score,
  Bench,
  Profile,
  Compile,
};

const std::vector<Option> &allOptions();
/// In the order of `--help`.
const std::vector<Option> &optionsOf(OptionGroup group);
const Option &optionWithKey(std::string_view key);

} // namespace mlxcel
