#include "tools/run/PromptFlags.h"

#include "runtime/image/DataUrl.h"
#include "runtime/image/Decode.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"
#include "runtime/support/TextEncoding.h"
#include "runtime/text/ChatTemplate.h"
#include "runtime/text/Tokenizer.h"
#include "runtime/text/Utf8.h"
#include "tools/run/RequestFlags.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace mlxcel {
namespace {

std::string readStandardInput() {
  std::string bytes;
  char block[1 << 16];
  while (const size_t count = std::fread(block, 1, sizeof block, stdin))
    bytes.append(block, count);
  if (std::ferror(stdin))
    fail("cannot read standard input");
  return bytes;
}

/// Standard input may be a script's own, so beside `-p` it is never read. Its writer may be slower
/// than this program's start, so it is looked at once more at the end.
class UnreadInput {
public:
  UnreadInput() { mention(0); }
  ~UnreadInput() { mention(LastWaitMilliseconds); }

private:
  static constexpr int LastWaitMilliseconds = 10;

  void mention(int wait) {
    pollfd input{STDIN_FILENO, POLLIN};
    int bytes = 0;
    if (isMentioned || isatty(STDIN_FILENO) || poll(&input, 1, wait) < 1 ||
        ioctl(STDIN_FILENO, FIONREAD, &bytes) != 0 || bytes == 0)
      return;
    isMentioned = true;
    logLine("note: standard input is not read beside -p; add '-f -' to join it");
  }

  bool isMentioned = false;
};

std::string withoutCarriageReturns(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at)
    if (!text.substr(at).starts_with("\r\n"))
      plain += text[at];
  return plain;
}

/// "1,2,3", also with spaces, or in brackets as `tokenize --json` prints them.
std::vector<int32_t> parseTokenIds(std::string_view text) {
  constexpr std::string_view Separators = ", \t\r\n[]";
  std::vector<int32_t> ids;
  for (size_t at = 0; (at = text.find_first_not_of(Separators, at)) != text.npos;) {
    const std::string_view word = text.substr(at, text.find_first_of(Separators, at) - at);
    const auto [end, error] =
        std::from_chars(word.data(), word.data() + word.size(), ids.emplace_back());
    if (error != std::errc() || end != word.data() + word.size())
      throw UsageError(
          fmt::format("--token-ids: expected ids such as 1,2,3, found '{}'", printable(word)));
    at += word.size();
  }
  return ids;
}

/// That of `-f`, or of standard input. Nothing if there is only `-p`.
std::optional<std::string> readDocument(const Settings &settings) {
  if (!hasPrompt(settings) && isatty(STDIN_FILENO))
    throw UsageError("give the text with -p or -f, or on standard input");
  if (settings.has("prompt") && !settings.has("file")) {
    static UnreadInput unread;
    return {};
  }
  return settings.text("file", "-") == "-" ? readStandardInput() : readFile(settings.path("file"));
}

/// `-p` comes last, after an empty line.
std::string withPrompt(std::string document, const std::string &prompt) {
  while (!document.empty() && !prompt.empty() && !document.ends_with("\n\n"))
    document += '\n';
  return document + prompt;
}

Json requestOf(const std::string &text, const Settings &settings) {
  return {{"messages", Json::array({userMessage(text, readImageParts(settings))})}};
}

} // namespace

Json imagePartOf(const std::string &file) {
  const auto naming = [&](const auto &check) {
    try {
      check();
    } catch (const Error &error) {
      fail("{}: {}", file, error.what());
    }
  };
  std::error_code unknown; // Reading it gives the cause.
  if (const uint64_t size = std::filesystem::file_size(expandHome(file), unknown); !unknown)
    naming([&] { image::checkFileSize(size); });
  const std::string bytes = readFile(expandHome(file));
  naming([&] { image::sizeOf(bytes); });
  return {{"type", "image_url"}, {"image_url", image::dataUrlOf(bytes)}};
}

Json userMessage(const std::string &text, Json images) {
  if (images.empty())
    return {{"role", "user"}, {"content", text}};
  images.push_back({{"type", "text"}, {"text", text}});
  return {{"role", "user"}, {"content", std::move(images)}};
}

Json readImageParts(const Settings &settings) {
  Json parts = Json::array();
  for (const std::string &file : settings.texts("image"))
    parts.push_back(imagePartOf(file));
  return parts;
}

std::string requireUtf8(std::string text, std::string_view name, int firstLine) {
  if (const size_t valid = text::validUtf8Prefix(text); valid < text.size())
    fail("{} is not UTF-8, on line {}: convert it, as with 'iconv -f cp1252'", name,
         firstLine + std::count(text.data(), text.data() + valid, '\n'));
  return text;
}

bool hasPrompt(const Settings &settings) {
  for (const char *part : {"prompt", "file", "image"})
    settings.allowOneOf({part, "token_ids", "request"});
  return settings.has("prompt") || settings.has("file") || settings.has("token_ids") ||
         settings.has("request");
}

std::string readPromptBytes(const Settings &settings) {
  return withPrompt(readDocument(settings).value_or(""), settings.text("prompt"));
}

std::string readPromptText(const Settings &settings) {
  std::optional<std::string> bytes = readDocument(settings);
  std::string prompt = requireUtf8(settings.text("prompt"), "--prompt");
  if (!bytes)
    return prompt;
  const std::string name =
      settings.text("file", "-") == "-" ? "standard input" : settings.text("file");
  if (bytes->empty() && !settings.has("file"))
    throw UsageError("give the text with -p or -f: standard input is empty");
  if (bytes->empty())
    fail("{} is empty", name);
  return withPrompt(withoutCarriageReturns(requireUtf8(decodeText(std::move(*bytes), name), name)),
                    prompt);
}

Json readChatRequest(Settings &settings) {
  if (!hasPrompt(settings) || !settings.has("request"))
    return requestOf(readPromptText(settings), settings);
  Json request =
      settings.text("request") == "-"
          ? parseJson(decodeText(readStandardInput(), "standard input"), "standard input")
          : readJsonFile(settings.path("request"));
  addSamplerFields(settings, request);
  return request;
}

PromptInput::PromptInput(Settings &settings) : settings(settings) {
  Json given = Json::object();
  if (hasPrompt(settings) && settings.has("token_ids"))
    ids = parseTokenIds(settings.text("token_ids"));
  else if (settings.has("request"))
    given = readChatRequest(settings);
  else
    given = requestOf(text = readPromptText(settings), settings);
  addConstraintFlags(given, settings);
  body = std::make_shared<Json>(std::move(given));
}

std::optional<engine::Model::Chat> PromptInput::chatPrompt(const engine::Model &model,
                                                           bool asChat) const {
  const bool isRequest = settings.has("request");
  if (settings.has("token_ids") || (!isRequest && !asChat))
    return std::nullopt;
  if (!isRequest && model.chatTemplate().empty()) {
    for (const char *flag : {"system", "image"})
      if (settings.has(flag))
        fail("--{} needs a chat template, and the model has none", flag);
    note("note: the model has no chat template, so it continues the prompt as plain text");
    return std::nullopt;
  }
  Json request = isRequest ? *body : Json{{"messages", body->at("messages")}};
  addTemplateDefaults(request, settings);
  return model.readChat(request);
}

engine::Prompt PromptInput::plainPrompt(const engine::Model &model) const {
  return {settings.has("token_ids") ? ids : model.tokenizer().encodePrompt(text)};
}

engine::Prompt PromptInput::encode(const engine::Model &model, bool asChat) const {
  const std::optional<engine::Model::Chat> chat = chatPrompt(model, asChat);
  return chat ? chat->prompt : plainPrompt(model);
}

void PromptInput::fill(engine::Request &request, const engine::Model &model, bool asChat) const {
  std::optional<engine::Model::Chat> chat = chatPrompt(model, asChat);
  request.prompt = chat ? chat->prompt : plainPrompt(model);
  constrainReply(request, model, *body, chat ? &chat->written : nullptr, settings);
}

} // namespace mlxcel
