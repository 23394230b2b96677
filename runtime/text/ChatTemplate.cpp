#include "runtime/text/ChatTemplate.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Text.h"
#include "runtime/text/JsonFields.h"
#include "runtime/text/SpecialTokens.h"
#include "runtime/text/Strings.h"
#include "runtime/text/Tokenizer.h"
#include "runtime/text/chat/ChatRequest.h"
#include "runtime/text/chat/Continuation.h"
#include "runtime/text/chat/Fitting.h"
#include "runtime/text/chat/Images.h"
#include "runtime/text/jinja/Limits.h"
#include "runtime/text/jinja/Template.h"

#include <optional>

namespace mlxcel::text {
namespace {

using jinja::Value;

/// What one rendering is given.
struct Input {
  jinja::Dict variables;
  size_t steps;

  void set(std::string_view name, Value value) {
    variables.emplace_back(Value::string(name), std::move(value));
  }
};

/// Published templates scan the later messages at each message, or copy all their text so far for
/// each tool. So the steps that a rendering may take grow with the square of the request.
size_t stepsFor(const Json &messages, const Json &tools) {
  const size_t bytes = compactJson(messages).size() + compactJson(tools).size();
  return std::min(jinja::BaseSteps + (messages.size() + tools.size()) * bytes, jinja::MaxSteps);
}

/// A parsed template, or the reason why there is none.
class Variant {
public:
  Variant(std::string text, jinja::Dict specialTokens)
      : source(std::move(text)), specialTokens(std::move(specialTokens)) {
    try {
      parsed.emplace(source);
    } catch (const Error &error) {
      problem = error.what();
      return;
    }
    abilities = TemplateAbilities(
        [&](const Json &request) { return tryRender(input(request, request["messages"])); });
  }

  Input input(const Json &request, const Json &messages) const {
    jinja::Dict all = specialTokens, given = templateVariables(request, messages);
    all.insert(all.end(), given.begin(), given.end());
    return {std::move(all), stepsFor(messages, jsonMember(request, "tools"))};
  }

  MarkedText render(const Input &input) const {
    if (source.empty())
      fail("the model has no chat template: give one with --chat-template-file, or send raw text");
    if (!parsed)
      fail("the chat template is invalid: {}", problem);
    try {
      return parsed->render(input.variables, input.steps);
    } catch (const jinja::Refusal &refusal) {
      fail("the chat template refuses the request: {}", refusal.what());
    } catch (const Error &error) {
      fail("the chat template failed: {}", error.what());
    }
  }

  /// Empty if the template fails.
  std::string tryRender(const Input &input) const {
    try {
      return render(input).str();
    } catch (const Error &) {
      return {};
    }
  }

  std::string source;
  TemplateAbilities abilities;

private:
  jinja::Dict specialTokens;
  std::optional<jinja::Template> parsed;
  std::string problem;
};

/// A checkpoint may have a "default" template and a "tool_use" one.
std::string findSource(const Checkpoint &checkpoint, const Json &config, const std::string &name) {
  bool isDefault = name == "default";
  if (checkpoint.isGguf())
    return std::string(
        textMember(checkpoint.config(), "tokenizer.chat_template" + (isDefault ? "" : "." + name)));
  Path file = checkpoint.path() /
              (isDefault ? "chat_template.jinja" : "additional_chat_templates/" + name + ".jinja");
  if (exists(file))
    return readTextFile(file);
  Json templates = jsonMember(config, "chat_template");
  if (templates.is_null())
    templates =
        jsonMember(readOptionalJson(checkpoint.path() / "chat_template.json"), "chat_template");
  if (templates.is_string())
    return isDefault ? templates.get<std::string>() : "";
  for (const Json &entry : templates)
    if (textMember(entry, "name") == name)
      return std::string(textMember(entry, "template"));
  return {};
}

/// The end of the prompt, which opens the reply's turn.
std::string findGenerationPrompt(const Variant &variant, Input input, const MarkedText &text) {
  input.set("add_generation_prompt", Value::boolean(false));
  const std::string history = variant.tryRender(input);
  if (!history.empty() && history.size() < text.size() && text.str().starts_with(history))
    return text.str().substr(history.size());
  // The template has no separate one: take what follows the request's last text.
  return text.requestSpans().empty() ? "" : text.str().substr(text.requestSpans().back().end);
}

/// Qwen's templates take what comes before the closing marker for a thought, and drop it, unless
/// the message says what its thought was.
void protectProse(Json &messages, const ThoughtMarkup &markup) {
  for (Json &message : messages)
    if (const std::string_view text = textMember(message, "content");
        message["role"] == "assistant" && !markup.close.empty() && contains(text, markup.close) &&
        !trimLeft(text).starts_with(markup.open))
      message.emplace("reasoning_content", "");
}

/// For templates that know a thought as `thinking`. gpt-oss's refuses one beside both text and a
/// call.
void copyThoughts(Json &messages) {
  for (Json &message : messages)
    if (std::string thought(textMember(message, "reasoning_content"));
        !thought.empty() &&
        (!message.contains("tool_calls") || textMember(message, "content").empty()))
      message.emplace("thinking", std::move(thought));
}

/// A model that was not trained for tools copies its last call for as long as it may. So once it
/// has a result, it must give the answer that a schema asks for.
bool mustAnswer(const Json &request) {
  const Json &choice = jsonMember(request, "tool_choice");
  return (choice.is_null() || choice == "auto") && !answerSchema(request).is_null() &&
         textMember(request["messages"].back(), "role") == "tool";
}

/// Each message begins after the end of a turn and the white space that follows it.
std::vector<int32_t> findBoundaries(const std::vector<int32_t> &tokens, size_t generationBytes,
                                    const Tokenizer &tokenizer) {
  size_t generationStart = tokens.size();
  for (size_t bytes = 0; bytes < generationBytes && generationStart > 0;)
    bytes += tokenizer.piece(tokens[--generationStart]).size();
  std::vector<int32_t> boundaries;
  bool afterTurn = false;
  for (size_t i = 1; i <= generationStart && i < tokens.size(); ++i) {
    afterTurn |= tokenizer.endsTurn(tokens[i - 1]);
    if (i == generationStart || (afterTurn && !trimSpace(tokenizer.piece(tokens[i])).empty())) {
      boundaries.push_back(static_cast<int32_t>(i));
      afterTurn = false;
    }
  }
  return boundaries;
}

} // namespace

struct ChatTemplate::Parts {
  const Variant &choose(const Json &request) const {
    return withTools && offersTools(request) ? *withTools : plain;
  }

  Variant plain;
  std::optional<Variant> withTools;
};

ChatTemplate::ChatTemplate(const Checkpoint &checkpoint, const Path &file) {
  Json config = readTokenizerConfig(checkpoint);
  jinja::Dict tokens;
  for (const auto &[name, value] : config.items())
    if (name.ends_with("_token"))
      tokens.emplace_back(Value::string(name), Value::string(value.get<std::string_view>()));
  Parts loaded{
      {file.empty() ? findSource(checkpoint, config, "default") : readTextFile(file), tokens}};
  if (!file.empty() && loaded.plain.source.empty())
    fail("the chat template {} is empty", file.string());
  if (std::string source = findSource(checkpoint, config, "tool_use");
      file.empty() && !source.empty())
    loaded.withTools.emplace(source, tokens);
  parts = std::make_unique<Parts>(std::move(loaded));
}

ChatTemplate::~ChatTemplate() = default;

bool ChatTemplate::empty() const { return parts->plain.source.empty(); }

MarkedText ChatTemplate::render(const Json &request) const {
  const Variant &variant = parts->choose(request);
  Json messages = jsonMember(request, "messages");
  if (!variant.abilities.readsParts || !contains(variant.source, "image"))
    messages = RequestImages(nullptr).takeFrom(std::move(messages));
  messages = fitLightly(readMessages({{"messages", std::move(messages)}}), variant.abilities);
  return variant.render(variant.input(request, messages));
}

ChatPrompt ChatTemplate::prompt(const Json &request, const Tokenizer &tokenizer,
                                ImageReader *imageReader) const {
  const Variant &variant = parts->choose(request);
  const TemplateAbilities &abilities = variant.abilities;
  const ReplyFormat own = ReplyFormat::detect(variant.source, "");
  const bool lacksTools = offersTools(request) && own.tools == ToolSyntax::None;

  RequestImages images(imageReader);
  Json messages = readMessages({{"messages", images.takeFrom(jsonMember(request, "messages"))}});
  if (lacksTools || (!abilities.readsCalls && own.tools == ToolSyntax::None))
    messages = spellOutTools(std::move(messages), lacksTools ? request["tools"] : Json());
  else if (!abilities.readsCalls)
    messages = spellOutCalls(std::move(messages), own.tools);
  if (offersTools(request) && !answerSchema(request).is_null())
    messages = describeAnswer(std::move(messages), answerSchema(request));
  messages = fitTurns(std::move(messages), abilities);
  const Json unfinished = takeUnfinished(messages, request);
  protectProse(messages, own.reasoning);
  if (contains(variant.source, "message.thinking"))
    copyThoughts(messages);
  const auto inputOf = [&](Json some) {
    for (Json &message : some)
      if (!abilities.readsStrings && !message["content"].is_array())
        message["content"] = Json::array({{{"type", "text"}, {"text", message["content"]}}});
    Input input = abilities.needsWholeFunctions && offersTools(request)
                      ? variant.input(completeFunctions(request), some)
                      : variant.input(request, some);
    if (lacksTools)
      input.set("tools", Value::none());
    if (const std::string_view asked = textMember(request, "reasoning_effort");
        abilities.nearestEffort(asked) != asked) {
      const std::string_view effort = abilities.nearestEffort(asked);
      input.set("reasoning_effort", effort.empty() ? Value() : Value::string(effort));
    }
    return input;
  };
  images.restoreParts(messages, [&](const Json &some) { return variant.tryRender(inputOf(some)); });
  Input input = inputOf(std::move(messages));
  MarkedText text = variant.render(input);
  const std::string generationPrompt = findGenerationPrompt(variant, std::move(input), text);
  const size_t historyBytes = text.size() - generationPrompt.size();

  ChatPrompt prompt{.reply = ReplyFormat::detect(variant.source, generationPrompt)};
  if (!offersTools(request))
    prompt.reply.tools = ToolSyntax::None;
  else if (lacksTools && !mustAnswer(request))
    prompt.reply.tools = ToolSyntax::TaggedJson;
  prompt.continued = appendUnfinished(text, prompt.reply, unfinished);
  const size_t generationBytes = text.size() - historyBytes;
  images.putInto(text);
  prompt.tokens = tokenizer.encode(text);
  prompt.boundaries = findBoundaries(prompt.tokens, generationBytes, tokenizer);
  return prompt;
}

} // namespace mlxcel::text
