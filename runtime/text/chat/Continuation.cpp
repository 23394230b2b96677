#include "runtime/text/chat/Continuation.h"

#include "runtime/support/Error.h"
#include "runtime/text/JsonFields.h"
#include "runtime/text/Strings.h"

namespace mlxcel::text {

Json takeUnfinished(Json &messages, const Json &request) {
  const Json &continues = jsonMember(request, "continue_final_message");
  const Json &opensTurn = jsonMember(request, "add_generation_prompt");
  const bool canContinue = messages.size() > 1 && messages.back()["role"] == "assistant" &&
                           !messages.back().contains("tool_calls");
  if (continues == true && opensTurn == true)
    fail("'continue_final_message' and 'add_generation_prompt' cannot both be true");
  if ((continues == true || opensTurn == false) && (!canContinue || continues == false))
    fail("'{}' is for continuing a final assistant message without calls, after another message",
         continues == true ? "continue_final_message" : "add_generation_prompt: false");
  if (!canContinue || continues == false || opensTurn == true)
    return nullptr;
  Json last = std::move(messages.back());
  messages.erase(messages.size() - 1);
  return last;
}

std::string appendUnfinished(MarkedText &prompt, ReplyFormat &format, const Json &message) {
  const ThoughtMarkup &markup = format.reasoning;
  std::string_view answer = textMember(message, "content");
  std::string_view thought = textMember(message, "reasoning_content");
  bool isThinking = answer.empty() && !thought.empty();
  if (format.thought != Thought::Closed && thought.empty() && consume(answer, markup.open)) {
    consume(answer, markup.label);
    const std::optional<std::string_view> closed = takeUntil(answer, markup.close);
    isThinking = !closed;
    thought = trimLeft(closed ? *closed : std::exchange(answer, {}));
    answer = trimLeft(answer);
  } else if (answer.empty() && thought.empty()) {
    return {};
  }

  if (format.thought == Thought::MayOpen && (isThinking || !thought.empty())) {
    prompt.append(markup.start());
    format.thought = Thought::Open;
  }
  if (format.thought == Thought::Open) {
    prompt.append(isThinking ? thought : trimRight(thought), true);
    if (!isThinking)
      prompt.append(fmt::format("{}{}{}", markup.lead, markup.close, markup.gap));
  }
  if (!isThinking) {
    format.thought = Thought::Closed;
    prompt.append(markup.answerHead);
  }
  format.continuesMessage = true;
  prompt.append(answer, true);
  return std::string(answer);
}

} // namespace mlxcel::text
