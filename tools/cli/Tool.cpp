#include "tools/cli/Tool.h"

#include "runtime/support/Leftovers.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"
#include "tools/cli/ForeignFlags.h"
#include "tools/cli/Help.h"
#include "tools/cli/Output.h"
#include "tools/cli/Parse.h"

#include <algorithm>
#include <csignal>
#include <unistd.h>

namespace mlxcel {
namespace {

void endOnLostFile(int) {
  constexpr std::string_view Message =
      "error: a mapped file became unreadable: was the checkpoint changed or cut short?\n";
  [[maybe_unused]] const auto written = write(STDERR_FILENO, Message.data(), Message.size());
  _exit(1);
}

/// These would end the program without a word. The first two become errors of the write.
void tameSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGBUS, endOnLostFile);
}

Flags builtInFlags(bool isMain) {
  Flags flags{{"-h,--help", Option::Switch, "", "Show this help"},
              {"--version", Option::Switch, "", isMain ? "Show the version" : ""}};
  if (isMain)
    flags.push_back(
        {"--completions", Option::Choice, "bash|zsh|fish", "Print a completion script"});
  return flags;
}

std::string nearestCommand(const std::string &word, const Tool &tool) {
  std::vector<std::string_view> names;
  for (const Command &each : tool.commands)
    names.push_back(each.name);
  return std::string(nearestWord(word, names));
}

[[noreturn]] void refuseFlag(const std::string &argument, const Command &command) {
  const auto model = std::ranges::find(command.flags, "model", &Option::key);
  if (model != command.flags.end() && (argument == "-m" || argument == "--model"))
    throw UsageError(fmt::format("give the model by itself, without {}", argument));
  std::vector<std::string> known;
  for (const Option &flag : command.flags)
    if (!flag.help.empty())
      known.push_back(flag.label());
  const std::vector<std::string_view> words(known.begin(), known.end());
  const std::string_view nearest = nearestWord(argument.substr(0, argument.find('=')), words);
  throw UsageError(
      fmt::format("unknown flag '{}'{}", printable(argument),
                  nearest.empty() ? "" : fmt::format("; the nearest is '{}'", nearest)));
}

/// What no flag took may be the model, once. Anything else is refused.
void takeLeftovers(const std::vector<std::string> &leftovers, const Tool &tool,
                   const Command &command, Settings &settings) {
  for (const std::string &argument : leftovers)
    if (argument.starts_with('-'))
      refuseFlag(argument, command);
  const bool takesManyModels = command.name == "serve";
  for (const std::string &argument : leftovers) {
    const bool mayBeModel =
        std::ranges::count(command.flags, "model", &Option::key) && !settings.has("model");
    const std::string nearest = &command == &tool.main ? nearestCommand(argument, tool) : "";
    std::error_code missing;
    if (nearest == argument)
      throw UsageError(fmt::format("the command '{}' must come first", argument));
    if (!nearest.empty() && !std::filesystem::exists(argument, missing) &&
        argument.find_first_of("./") == argument.npos)
      throw UsageError(fmt::format("unknown command '{}'; the nearest is '{}'{}",
                                   printable(argument), nearest,
                                   mayBeModel ? ". If it is a model, put -m before it" : ""));
    if (!mayBeModel)
      throw UsageError(fmt::format("unexpected argument '{}'; a value with spaces needs quotes{}",
                                   printable(argument),
                                   takesManyModels ? ", and each model takes its own -m" : ""));
    settings.set("model", argument);
  }
}

void runCommand(const Tool &tool, const Command &command, std::span<const std::string> arguments) {
  ParsedArguments parsed = parseArguments(command.flags, arguments);
  Settings settings(command.flags, std::move(parsed.values));
  if (settings.isOn("help"))
    return printText(helpText(tool, command) + adviceOnForeignFlags(arguments));
  takeLeftovers(parsed.unknown, tool, command, settings);
  if (settings.isOn("version"))
    printText(fmt::format("{} {}\n", tool.main.name, MLXCEL_VERSION));
  else if (settings.has("completions"))
    printText(completionScript(tool, settings.text("completions")));
  else
    command.run(settings);
}

} // namespace

int runTool(const Tool &declared, int argc, const char *const *argv) {
  tameSignals();
  clearLeftoversOnSignals();
  std::vector<Command> commands(declared.commands.begin(), declared.commands.end());
  Tool tool{declared.main, commands};
  tool.main.flags = join({tool.main.flags, builtInFlags(true)});
  for (Command &command : commands)
    command.flags = join({command.flags, builtInFlags(false)});

  const std::vector<std::string> arguments(argv + std::min(argc, 1), argv + argc);
  const auto named = arguments.empty() ? commands.end()
                                       : std::ranges::find(commands, arguments[0], &Command::name);
  const bool isMain = named == commands.end();
  try {
    runCommand(tool, isMain ? tool.main : *named, std::span(arguments).subspan(isMain ? 0 : 1));
    return 0;
  } catch (const ClosedPipe &) {
    return 0;
  } catch (const UsageError &error) {
    note("error: {}{}\nSee '{}{} --help'.", error.what(), adviceOnForeignFlags(arguments),
         tool.main.name, isMain ? "" : ' ' + named->name);
    return 2;
  } catch (const std::bad_alloc &) {
    logLine("error: out of memory");
  } catch (const std::exception &error) {
    note("error: {}{}", error.what(), adviceOnForeignFlags(arguments));
  }
  return 1;
}

} // namespace mlxcel
