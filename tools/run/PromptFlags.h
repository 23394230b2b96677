// The ways to give a command its input.
#pragma once

#include "runtime/engine/PrefillPlan.h"
#include "runtime/support/Json.h"
#include "tools/run/Flags.h"

namespace mlxcel {

class Model;

/// -p and -f
Flags textFlags();
/// Those, --token-ids and --request.
Flags promptFlags();
bool hasPrompt(const Settings &settings);

/// -p, or the text of -f with its encoding and line ends made plain, or else standard input.
std::string readPromptText(const Settings &settings);
/// The body that --request names, or one user message of `readPromptText`.
Json readChatRequest(const Settings &settings);

/// A prompt as the user gave it. It is read before the model loads, so that a mistake shows at
/// once.
class PromptInput {
public:
  explicit PromptInput(const Settings &settings);

  /// Text goes through the chat template if `asChat` and the model has one. --request always does.
  Prompt encode(const Model &model, bool asChat) const;

private:
  const Settings &settings;
  std::vector<int32_t> ids;
  std::string text;
  std::shared_ptr<const Json> request;
};

} // namespace mlxcel
