#include "tools/cli/Parse.h"

#include "runtime/support/Text.h"

#include <CLI/CLI.hpp>

namespace mlxcel {

ParsedArguments parseArguments(const Flags &flags, std::span<const std::string> arguments) {
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  std::vector<const CLI::Option *> options;
  for (const Option &flag : flags)
    options.push_back(flag.type == Option::Switch
                          ? app.add_flag(flag.names)
                          : app.add_option(flag.names)->type_name(flag.valueName)->take_all());
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ArgumentMismatch &) {
    throw UsageError(fmt::format("{} needs a value", printable(arguments.back())));
  } catch (const CLI::Error &error) {
    throw UsageError(error.what());
  }

  ParsedArguments parsed{.unknown = app.remaining()};
  for (size_t index = 0; index < flags.size(); ++index)
    for (const std::string &value : options[index]->results()) {
      const Option &flag = flags[index];
      if (const auto expected = flag.refuse(value))
        throw UsageError(
            fmt::format("{}: expected {}, found '{}'", flag.label(), *expected, printable(value)));
      parsed.values[flag.key()].push_back(value);
    }
  return parsed;
}

} // namespace mlxcel
