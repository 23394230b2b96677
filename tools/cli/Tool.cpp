#include "tools/cli/Tool.h"

#include "runtime/support/Log.h"
#include "runtime/support/Text.h"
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

/// The two programs take their model differently, and people mix them up.
void refuseMisplacedModel(const std::string &argument, const Command &command, bool mayBeCommand) {
  const auto model = std::ranges::find(command.flags, "model", &Option::key);
  if (model == command.flags.end())
    return;
  if (model->isPositional() && (argument == "-m" || argument == "--model"))
    throw UsageError(fmt::format("give the model by itself, without {}", argument));
  if (!model->isPositional() && !argument.starts_with('-') && !mayBeCommand)
    throw UsageError(
        fmt::format("unexpected argument '{}'; a model is named with -m", printable(argument)));
}

[[noreturn]] void refuseUnknown(const std::string &argument, bool isFirst, const Tool &tool,
                                const Command &command) {
  const bool isFlag = argument.starts_with('-');
  std::vector<std::string> known;
  for (const Option &flag : command.flags)
    if (isFlag && !flag.help.empty())
      known.push_back(flag.label());
  for (const Command &each : tool.commands)
    if (!isFlag && &command == &tool.main)
      known.push_back(each.name);
  if (!isFlag && std::ranges::count(known, argument))
    throw UsageError(fmt::format("the command '{}' must come first", argument));
  if (isFirst)
    refuseMisplacedModel(argument, command,
                         !known.empty() && argument.find_first_of("./") == argument.npos);
  if (!isFlag && (known.empty() || !isFirst))
    throw UsageError(fmt::format("unexpected argument '{}'; a value with spaces needs quotes",
                                 printable(argument)));
  const std::vector<std::string_view> words(known.begin(), known.end());
  throw UsageError(fmt::format("unknown {} '{}'; the nearest is '{}'", isFlag ? "flag" : "command",
                               printable(argument), nearestWord(argument, words)));
}

void runCommand(const Tool &tool, const Command &command, std::span<const std::string> arguments) {
  ParsedArguments parsed = parseArguments(command.flags, arguments);
  Settings settings(command.flags, std::move(parsed.values));
  if (settings.isOn("help"))
    printText(helpText(tool, command));
  else if (!parsed.unknown.empty())
    refuseUnknown(parsed.unknown[0], parsed.unknown[0] == arguments[0], tool, command);
  else if (settings.isOn("version"))
    printText(fmt::format("{} {}\n", tool.main.name, MLXCEL_VERSION));
  else if (settings.has("completions"))
    printText(completionScript(tool, settings.text("completions")));
  else
    command.run(settings);
}

} // namespace

int runTool(const Tool &declared, int argc, const char *const *argv) {
  tameSignals();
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
    note("error: {}\nSee '{}{} --help'.", error.what(), tool.main.name,
         isMain ? "" : ' ' + named->name);
    return 2;
  } catch (const std::bad_alloc &) {
    logLine("error: out of memory");
  } catch (const std::exception &error) {
    note("error: {}", error.what());
  }
  return 1;
}

} // namespace mlxcel
