#include "tools/cli/Help.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <sstream>

namespace mlxcel {
namespace {

constexpr size_t TermWidth = 32, PageWidth = 100;

/// A term, and beside it its explanation, wrapped.
std::string entry(const std::string &term, const std::string &explanation) {
  std::string text, line = "  " + term;
  std::istringstream words(explanation);
  bool isFirst = true;
  for (std::string word; words >> word; isFirst = false) {
    if (isFirst ? line.size() >= TermWidth : line.size() + 1 + word.size() > PageWidth)
      text += std::exchange(line, "") + '\n';
    line.resize(std::max(line.size(), TermWidth), ' ');
    line += ' ' + word;
  }
  return text + line + '\n';
}

std::string spaced(std::string text, char separator) {
  std::ranges::replace(text, separator, ' ');
  return text;
}

bool isOffered(const Option &flag) { return !flag.help.empty() && !flag.isPositional(); }

std::string bashCase(const std::string &pattern, const Command &command) {
  std::string words, values;
  for (const Option &flag : command.flags) {
    if (isOffered(flag))
      words += flag.label() + ' ';
    if (flag.type == Option::Choice && isOffered(flag))
      values += fmt::format("      [[ $previous == {} ]] && words='{}'\n", flag.label(),
                            spaced(flag.valueName, '|'));
  }
  return fmt::format("    {})\n      [[ $current == -* ]] && words='{}--help'\n{}      ;;\n",
                     pattern, words, values);
}

std::string bashScript(const Tool &tool) {
  std::string names, cases;
  for (const Command &command : tool.commands) {
    names += command.name + ' ';
    cases += bashCase(command.name, command);
  }
  std::string function = '_' + tool.main.name;
  std::ranges::replace(function, '-', '_');
  return fmt::format(R"({0}() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD-1]}} words=
  ((COMP_CWORD == 1)) && words='{1}'
  case ${{COMP_WORDS[1]}} in
{2}  esac
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F {0} {3}
)",
                     function, names, cases + bashCase("*", tool.main), tool.main.name);
}

std::string fishFlags(const std::string &prefix, const Command &command) {
  std::string script;
  for (const Option &flag : command.flags)
    if (isOffered(flag))
      script += fmt::format("{} -l {}{}\n", prefix, flag.label().substr(2),
                            flag.type == Option::Choice
                                ? fmt::format(" -x -a '{}'", spaced(flag.valueName, '|'))
                            : flag.type == Option::Switch ? ""
                                                          : " -r");
  return script;
}

std::string fishScript(const Tool &tool) {
  const std::string complete = "complete -c " + tool.main.name;
  const std::string atStart = complete + (tool.commands.empty() ? "" : " -n __fish_use_subcommand");
  std::string script = fishFlags(atStart, tool.main);
  for (const Command &command : tool.commands)
    script +=
        fmt::format("{} -f -a {}\n", atStart, command.name) +
        fishFlags(fmt::format("{} -n '__fish_seen_subcommand_from {}'", complete, command.name),
                  command);
  return script;
}

} // namespace

std::string helpText(const Tool &tool, const Command &command) {
  const bool isMain = &command == &tool.main, listsCommands = isMain && !tool.commands.empty();
  std::string usage = tool.main.name, flags;
  std::vector<std::string> common(command.common.size());
  usage += listsCommands ? " [COMMAND]" : isMain ? "" : ' ' + command.name;
  for (const Option &flag : command.flags) {
    if (flag.isPositional())
      usage += ' ' + flag.valueName;
    else if (flag.key() == "model")
      usage += " [MODEL]";
    std::string term = flag.isPositional() ? "" : flag.names + ' ';
    if (const size_t comma = term.find(','); comma != term.npos)
      term.insert(comma + 1, " ");
    const size_t rank = std::ranges::find(command.common, flag.key()) - command.common.begin();
    if (!flag.help.empty())
      (rank < common.size() ? common[rank] : flags) += entry(term + flag.valueName, flag.help);
  }

  std::string text = fmt::format("{}\n\nUsage: {} [FLAGS]\n", command.summary, usage);
  if (!common.empty())
    text += "\nCommon flags:\n" + join(common, "");
  if (listsCommands) {
    text += "\nCommands, each with its own --help:\n";
    for (const Command &each : tool.commands)
      text += entry(each.name, each.summary);
  }
  text += (common.empty() ? "\nFlags:\n" : "\nOther flags:\n") + flags;
  if (!command.examples.empty())
    text += "\nExamples:\n";
  for (const std::string &example : command.examples)
    text += "  " + example + '\n';
  return text;
}

std::string completionScript(const Tool &tool, std::string_view shell) {
  if (shell == "fish")
    return fishScript(tool);
  return (shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "") + bashScript(tool);
}

} // namespace mlxcel
