#include "runtime/engine/Engine.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"
#include "runtime/text/ChatTemplate.h"
#include "runtime/text/JsonFields.h"
#include "runtime/text/ReplyParser.h"
#include "tools/cli/Output.h"
#include "tools/run/Command.h"
#include "tools/run/LineReader.h"
#include "tools/run/ModelFlags.h"
#include "tools/run/PromptFlags.h"
#include "tools/run/RankFlags.h"
#include "tools/run/ReplyPrinter.h"
#include "tools/run/RequestFlags.h"
#include "tools/run/SignalHandler.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <set>

namespace mlxcel {
namespace {

constexpr std::string_view Help =
    R"(/clear        Forget the conversation, but not the system message
/system TEXT  Set the system message; without TEXT, show it
/image FILE   Send this picture with the next message
/retry        Write the last reply again
/save FILE    Write the conversation to a file, as JSON
/load FILE    Go on with the conversation in that file
/help         Show this
/exit         Leave, as Ctrl-D does
End a line with \ to continue it. Ctrl-C stops a reply.)";

std::atomic<bool> isInterrupted = false;

void interrupt(int) { isInterrupted = true; }

/// A terminal quotes or escapes the name of a file that is dragged onto it.
std::string droppedPath(std::string_view typed) {
  if (typed.size() > 1 && typed.front() == typed.back() &&
      (typed.front() == '\'' || typed.front() == '"'))
    return std::string(typed.substr(1, typed.size() - 2));
  std::string path;
  for (size_t at = 0; at < typed.size(); ++at)
    path += typed[typed[at] == '\\' && at + 1 < typed.size() ? ++at : at];
  return path;
}

/// A path or a comment may well start a message.
bool isCommand(std::string_view word) {
  return word.starts_with('/') && std::ranges::all_of(word.substr(1), [](unsigned char letter) {
           return std::isalnum(letter) || letter == '?' || letter == '-' || letter == '_';
         });
}

/// Of one line. At a terminal the conversation goes on.
class Refusal : public Error {
public:
  using Error::Error;
};

void refusing(const auto &action) try { action(); } catch (const Error &error) {
  throw Refusal(error.what());
}

class Conversation {
public:
  Conversation(engine::Model &model, const Settings &settings, Json opening)
      : model(model), settings(settings), scheduler(model.makeScheduler()),
        body(std::move(opening)),
        images(messages().empty() ? readImageParts(settings) : Json::array()) {
    addTemplateDefaults(body, settings);
    addConstraintFlags(body, settings);
  }

  /// Returns false to leave.
  bool take(std::string_view line) {
    isInterrupted = false;
    std::string_view word = line.substr(0, line.find_first_of(" \n"));
    std::string_view rest = trimSpace(line.substr(word.size()));
    if (word == "/exit" || word == "/quit")
      return false;
    try {
      if (isCommand(word))
        obey(word, rest);
      else if (!trimSpace(line).empty())
        say(line);
    } catch (const Refusal &refusal) {
      // A script must not go on as if it had worked.
      if (!isatty(STDIN_FILENO))
        throw;
      logLine(refusal.what());
    }
    return true;
  }

  void answer() { generate(prepare()); }

private:
  Json &messages() { return body["messages"]; }
  bool hasSystem() {
    return !messages().empty() && text::textMember(messages()[0], "role") == "system";
  }

  void setSystem(std::string_view text) {
    if (text.empty())
      return logLine(hasSystem() ? text::textMember(messages()[0], "content")
                                 : "(the model's default)");
    if (!hasSystem())
      messages().insert(messages().begin(), Json{{"role", "system"}});
    messages()[0]["content"] = text;
  }

  void clear() {
    messages().erase(messages().begin() + hasSystem(), messages().end());
    images.clear();
    ownFiles.clear();
  }

  void obey(std::string_view command, std::string_view rest) {
    const auto file = [&] {
      if (rest.empty())
        fail("{} needs a file's name", command);
      return expandHome(droppedPath(rest));
    };
    if (command == "/help")
      logLine(Help);
    else if (command == "/clear")
      clear();
    else if (command == "/system")
      setSystem(rest);
    else if (command == "/retry")
      retry();
    else if (command == "/image")
      refusing([&] { images.push_back(imagePartOf(file())); });
    else if (command == "/save")
      refusing([&] { save(file()); });
    else if (command == "/load")
      refusing([&] { load(file()); });
    else
      note("there is no command {}; see /help. To send it, start with a space", printable(command));
  }

  void save(const Path &file) {
    if (std::error_code missing; !ownFiles.contains(absolute(file)) && exists(file, missing))
      fail("{} exists, and is not this conversation's: choose another name", file.string());
    publishFile(absolute(file), dumpJsonFile({{"messages", messages()}}));
    ownFiles.insert(absolute(file));
    note("saved {} messages", messages().size());
  }

  void load(const Path &file) {
    Json loaded = body;
    loaded["messages"] = jsonMember(readJsonFile(file), "messages");
    if (!loaded["messages"].is_array())
      fail("{} has no list of 'messages'", file.string());
    Json next = loaded;
    next["messages"].push_back(userMessage("?", Json::array()));
    model.tokensOfChat(next); // Refuses what could not be gone on with.
    body = std::move(loaded);
    ownFiles = {absolute(file)};
    note("loaded {} messages", messages().size());
  }

  void retry() {
    if (messages().size() < 2 || text::textMember(messages().back(), "role") != "assistant")
      throw Refusal("there is no reply to write again");
    Json earlier = messages();
    earlier.erase(earlier.size() - 1);
    ++retries;
    answerTo(std::move(earlier));
  }

  void say(std::string_view text) {
    Json longer = messages();
    longer.push_back(userMessage(std::string(text), std::exchange(images, Json::array())));
    answerTo(std::move(longer));
  }

  /// If these are refused, the conversation stays as it was.
  void answerTo(Json others) {
    std::swap(messages(), others);
    engine::Model::Chat chat;
    try {
      chat = prepare();
    } catch (const Error &error) {
      std::swap(messages(), others);
      throw Refusal(fmt::format("{}; /clear starts again", error.what()));
    }
    generate(std::move(chat));
  }

  engine::Model::Chat prepare() {
    engine::Model::Chat chat = model.readChat(body);
    if (std::ssize(chat.prompt.tokens) > model.engine().context())
      throw engine::PromptTooLong(chat.prompt.tokens.size(), model.engine().context());
    return chat;
  }

  void generate(engine::Model::Chat chat) {
    text::ChatPrompt &prompt = chat.written;
    engine::Request request = requestDefaults(settings, model.checkpoint());
    request.prompt = std::move(chat.prompt);
    request.sampler.seed += retries;
    constrainReply(request, model, body, &prompt, settings);
    text::ReplyParser parser(prompt.reply, body);
    ReplyPrinter printer;
    text::Reply reply;
    const auto add = [&](const text::Reply &news) {
      reply.append(news);
      if (!settings.isOn("json"))
        printer.print(news);
    };
    const SignalHandler onInterrupt(SIGINT, interrupt);
    const engine::Completion end = scheduler->complete(
        request,
        {.isCancelled = [] { return isInterrupted.load(); },
         .onToken = [&](const engine::TokenEvent &event) { add(parser.push(event.text)); }});
    add(parser.finish(end.reason != engine::FinishReason::Stop));
    if (!settings.isOn("json"))
      printer.print(reply.toolCalls);
    printer.endLine();

    if (prompt.reply.continuesMessage)
      messages().erase(messages().size() - 1);
    messages().push_back({{"role", "assistant"}, {"content", prompt.continued + reply.content}});
    if (!reply.reasoning.empty())
      messages().back()["reasoning_content"] = reply.reasoning;
    if (settings.isOn("json"))
      printJson({{"text", end.text},
                 {"tokens", end.tokens},
                 {"prompt_tokens", end.promptTokens},
                 {"cached_tokens", end.cachedTokens},
                 {"finish_reason", engine::finishReasonName(end.reason)}});
    else if (end.reason == engine::FinishReason::Length &&
             std::ssize(end.tokens) < request.maxTokens)
      note("the context is full; /clear starts again");
  }

  engine::Model &model;
  const Settings &settings;
  std::unique_ptr<engine::Scheduler> scheduler;
  Json body;
  Json images;             // For the next message.
  std::set<Path> ownFiles; // Which /save may replace.
  uint64_t retries = 0;    // Moves a fixed seed on.
};

void chat(Settings &settings) {
  if (followIfAsked(settings))
    return;
  const bool opens = hasPrompt(settings);
  // These ask for one reply and its figures, or for no conversation at all.
  if (settings.has("token_ids") || settings.isOn("no_chat_template") || settings.isOn("profile") ||
      (opens && settings.isOn("json")))
    return generateCommand().run(settings);

  Json opening = opens ? readChatRequest(settings) : Json{{"messages", Json::array()}};
  const LocatedModel located = locateModel(settings);
  engine::Model model(located, loadOptions(settings, true));
  if (model.chatTemplate().empty())
    fail("{} has no chat template: give --chat-template-file, or use generate", model.name());
  Conversation conversation(model, settings, std::move(opening));
  LineReader input;
  // At a terminal, a Ctrl-C that just misses its reply must not end the conversation.
  std::optional<SignalHandler> onInterrupt;
  if (input.isInteractive())
    onInterrupt.emplace(SIGINT, interrupt);
  if (opens)
    conversation.answer();

  if (input.isInteractive())
    note("/help lists the commands, and Ctrl-D leaves.");
  else if (opens)
    return;
  for (std::optional<std::string> line; (line = input.read()) && conversation.take(*line);) {
  }
}

} // namespace

Command chatCommand() {
  return {"chat",
          "Hold a conversation",
          {"mlxcel-run chat -m HuggingFaceTB/SmolLM2-135M-Instruct",
           "mlxcel-run chat -m model.gguf --system 'Answer briefly.' --temp 0.7"},
          generateCommand().flags,
          chat,
          generateCommand().common};
}

} // namespace mlxcel
