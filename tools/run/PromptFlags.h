// The ways to give a command its input.
#pragma once

#include "runtime/engine/Model.h"
#include "runtime/support/Json.h"
#include "runtime/text/ChatTemplate.h"
#include "tools/cli/Flags.h"

namespace mlxcel {

bool hasPrompt(const Settings &settings);

/// Gives `text` back. In a legacy code page it would reach the model without its accented letters.
std::string requireUtf8(std::string text, std::string_view name, int firstLine = 1);

/// -p, -f or else standard input, unchanged.
std::string readPromptBytes(const Settings &settings);
/// The same as UTF-8 with plain line ends, however the file was saved.
std::string readPromptText(const Settings &settings);
/// A message's part that holds this file. An `Error` names one that is no image.
Json imagePartOf(const std::string &file);
/// The text, after any such parts.
Json userMessage(const std::string &text, Json images);
/// Those of --image.
Json readImageParts(const Settings &settings);
/// The body that --request names, or one user message of `readPromptText`. The body's sampler
/// fields become defaults for the flags.
Json readChatRequest(Settings &settings);

/// A prompt as the user gave it. It is read before the model loads, so that a mistake shows at
/// once.
class PromptInput {
public:
  explicit PromptInput(Settings &settings);

  /// Text goes through the chat template if `asChat` and the model has one. --request always does.
  engine::Prompt encode(const engine::Model &model, bool asChat) const;
  /// Gives `request` that prompt, and the grammar that the flags or --request ask for.
  void fill(engine::Request &request, const engine::Model &model, bool asChat) const;

private:
  std::optional<engine::Model::Chat> chatPrompt(const engine::Model &model, bool asChat) const;
  engine::Prompt plainPrompt(const engine::Model &model) const;

  const Settings &settings;
  std::vector<int32_t> ids;
  std::string text;
  std::shared_ptr<const Json> body; // With no messages if there are `ids`.
};

} // namespace mlxcel
