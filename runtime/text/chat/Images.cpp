#include "runtime/text/chat/Images.h"

#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "runtime/text/JsonFields.h"

#include <charconv>
#include <optional>
#include <random>

namespace mlxcel::text {
namespace {

constexpr size_t NumberDigits = 8;

/// No client can know it, and no template escapes or trims it.
const std::string &stem() {
  static const std::string Stem = [] {
    std::random_device random;
    return fmt::format("image{:08x}{:08x}{:08x}", random(), random(), random());
  }();
  return Stem;
}

struct Word {
  size_t begin, end, number;
};

std::optional<Word> findWord(std::string_view text, size_t from) {
  const size_t begin = text.find(stem(), from);
  if (begin == text.npos)
    return {};
  const std::string_view digits = text.substr(begin + stem().size(), NumberDigits);
  Word word{begin, begin + stem().size() + NumberDigits};
  if (std::from_chars(digits.begin(), digits.end(), word.number).ptr != text.data() + word.end)
    fail("the chat template cuts a message at one of its images");
  return word;
}

/// The template's own. A request may spell one out, and that stays text.
size_t findMark(const MarkedText &text, std::string_view mark, size_t from) {
  size_t at = text.str().find(mark, from);
  while (at != std::string::npos && text.touchesRequest(at, at + mark.size()))
    at = text.str().find(mark, at + 1);
  return at;
}

Json textPart(std::string_view text) { return {{"type", "text"}, {"text", text}}; }

bool isImage(const Json &part) { return textMember(part, "type") == "image_url"; }

bool isText(const Json &part) {
  return textMember(part, "type") == "text" && jsonMember(part, "text").is_string();
}

} // namespace

std::string RequestImages::wordFor(const Json &part, std::string_view role, size_t message) try {
  if (!reader)
    fail("this model reads only text");
  if (role != "user" && role != "tool")
    fail("only a user's message or a tool's result may have one");
  const Json &image = jsonMember(part, "image_url");
  const size_t number =
      reader->open(image.is_object() ? textMember(image, "url") : textMember(part, "image_url"));
  ++opened;
  return fmt::format("{}{:0{}}", stem(), number, NumberDigits);
} catch (const Error &error) {
  if (role != "tool")
    fail("'messages[{}].content' has an image, but {}", message, error.what());
  if (std::exchange(lastRemark, error.what()) != error.what())
    note("note: an image in a tool's result is left out: {}", error.what());
  return fmt::format("[image left out: {}]", error.what());
}

Json RequestImages::takeFrom(Json messages) {
  for (size_t index = 0; messages.is_array() && index < messages.size(); ++index) {
    const Json &content = jsonMember(messages[index], "content");
    if (!content.is_array() || std::ranges::none_of(content, isImage))
      continue;
    // Text parts are joined by line ends, but a template puts none beside an image.
    Json parts = Json::array();
    bool followsWord = false;
    for (const Json &part : content) {
      const size_t before = opened;
      const Json own = isImage(part)
                           ? textPart(wordFor(part, textMember(messages[index], "role"), index))
                           : part;
      const bool isWord = opened > before;
      if ((std::exchange(followsWord, isWord) || isWord) && isText(own) && !parts.empty() &&
          isText(parts.back()))
        parts.back()["text"].get_ref<std::string &>() += textMember(own, "text");
      else
        parts.push_back(own);
    }
    messages[index]["content"] = std::move(parts);
  }
  return messages;
}

/// Gives the images that became parts, in order.
static std::vector<size_t> splitAtWords(Json &messages, bool resultsToo) {
  std::vector<size_t> numbers;
  for (Json &message : messages) {
    const std::string_view text = textMember(message, "content");
    if ((message["role"] == "tool" && !resultsToo) || !findWord(text, 0))
      continue;
    Json parts = Json::array();
    size_t done = 0;
    while (const std::optional<Word> word = findWord(text, done)) {
      if (word->begin > done)
        parts.push_back(textPart(text.substr(done, word->begin - done)));
      parts.push_back({{"type", "image"}});
      numbers.push_back(word->number);
      done = word->end;
    }
    if (done < text.size())
      parts.push_back(textPart(text.substr(done)));
    message["content"] = std::move(parts);
  }
  return numbers;
}

/// Templates differ in whether they show the images of a tool's result, or any. One that does
/// writes a mark more for each.
void RequestImages::restoreParts(Json &messages,
                                 const std::function<std::string(const Json &)> &tryRender) {
  if (!opened)
    return;
  const auto marksIn = [&](const Json &some) {
    const std::string text = tryRender(some);
    size_t count = 0;
    for (size_t at = 0; (at = text.find(reader->mark(), at)) != text.npos; ++at)
      ++count;
    return count;
  };
  const size_t speltOut = marksIn(messages);
  for (const bool resultsToo : {true, false}) {
    Json split = messages;
    std::vector<size_t> numbers = splitAtWords(split, resultsToo);
    if (marksIn(split) == speltOut + numbers.size()) {
      messages = std::move(split);
      asParts = std::move(numbers);
      return;
    }
  }
}

void RequestImages::putInto(MarkedText &text) const {
  if (!opened)
    return;
  const std::string_view mark = reader->mark();
  MarkedText result;
  size_t done = 0, parts = 0;
  while (true) {
    std::optional<Word> next = findWord(text.str(), done);
    if (const size_t at = findMark(text, mark, done); at < (next ? next->begin : text.size())) {
      if (parts == asParts.size())
        fail("the chat template marks an image that the request does not have");
      next = {at, at + mark.size(), asParts[parts++]};
    }
    if (!next)
      break;
    result.append(text, done, next->begin);
    result.append(reader->place(next->number));
    done = next->end;
  }
  if (parts < asParts.size())
    fail("the chat template leaves out an image");
  result.append(text, done);
  text = std::move(result);
}

} // namespace mlxcel::text
