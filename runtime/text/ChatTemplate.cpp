#include "runtime/text/ChatTemplate.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/support/Text.h"
#include "runtime/text/ChatRequest.h"
#include "runtime/text/JsonFields.h"
#include "runtime/text/SpecialTokens.h"
#include "runtime/text/Strings.h"
#include "runtime/text/Tokenizer.h"
#include "runtime/text/jinja/Template.h"

#include <optional>

namespace mlxcel::text {
namespace {

using jinja::Value;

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
    std::string parts = probe(R"([{"role": "user", "content": [{"type": "text", "text": "#1"}]}])");
    abilities.readsParts =
        contains(parts, "#1") && !contains(parts, "'#1'") && !contains(parts, "\"#1\"");
    abilities.readsLaterSystem =
        contains(probe(R"([{"role": "system", "content": "#1"}, {"role": "system", "content": "#2"},
                           {"role": "user", "content": "#3"}])"),
                 "#2");
  }

  jinja::Dict variables(const Json &request, const TemplateAbilities &assumed) const {
    jinja::Dict all = specialTokens, given = templateVariables(request, assumed);
    all.insert(all.end(), given.begin(), given.end());
    return all;
  }

  MarkedText render(const jinja::Dict &variables) const {
    if (source.empty())
      fail("the model has no chat template: give one with --chat-template-file, or send raw text");
    if (!parsed)
      fail("the chat template is invalid: {}", problem);
    try {
      return parsed->render(variables);
    } catch (const jinja::Refusal &refusal) {
      fail("the chat template refuses the request: {}", refusal.what());
    } catch (const Error &error) {
      fail("the chat template failed: {}", error.what());
    }
  }

  /// Empty if the template fails.
  std::string tryRender(const jinja::Dict &variables) const {
    try {
      return render(variables).str();
    } catch (const Error &) {
      return {};
    }
  }

  std::string source;
  TemplateAbilities abilities;

private:
  std::string probe(std::string_view messages) const {
    Json request = {{"messages", parseJson(messages, "a probe")},
                    {"chat_template_kwargs", {{"tools", Json::array()}}}};
    return tryRender(variables(request, {.readsParts = true, .readsLaterSystem = true}));
  }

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
  return variant.render(variant.variables(request, variant.abilities));
}

ChatPrompt ChatTemplate::prompt(const Json &request, const Tokenizer &tokenizer) const {
  const Variant &variant = parts->choose(request);
  jinja::Dict variables = variant.variables(request, variant.abilities);
  MarkedText text = variant.render(variables);

  variables.emplace_back(Value::string("add_generation_prompt"), Value::boolean(false));
  std::string history = variant.tryRender(variables);
  std::string_view generationPrompt = text.str();
  if (history.empty() || !consume(generationPrompt, history) || generationPrompt.empty()) {
    // The template has no separate generation prompt: take what follows the request's last text.
    generationPrompt = text.str();
    generationPrompt.remove_prefix(text.requestSpans().empty() ? text.size()
                                                               : text.requestSpans().back().end);
  }

  ChatPrompt prompt{.tokens = tokenizer.encode(text),
                    .reply = ReplyFormat::detect(variant.source, generationPrompt)};
  prompt.boundaries = findBoundaries(prompt.tokens, generationPrompt.size(), tokenizer);
  prompt.omitsTools = offersTools(request) && prompt.reply.tools == ToolSyntax::None;
  if (!offersTools(request))
    prompt.reply.tools = ToolSyntax::None;
  return prompt;
}

} // namespace mlxcel::text
