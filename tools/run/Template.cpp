#include "runtime/text/ChatTemplate.h"
#include "tools/cli/Output.h"
#include "tools/run/Command.h"
#include "tools/run/ModelFlags.h"
#include "tools/run/PromptFlags.h"
#include "tools/run/RequestFlags.h"

#include <nlohmann/json.hpp>

namespace mlxcel {
namespace {

void renderTemplate(Settings &settings) {
  Json request = readChatRequest(settings);
  const Checkpoint checkpoint(locateModel(settings, true).checkpoint);
  addTemplateDefaults(request, settings);
  printText(
      text::ChatTemplate(checkpoint, settings.path("chat_template_file")).render(request).str());
}

} // namespace

Command templateCommand() {
  return {"template",
          "Show the prompt that the chat template makes of a request",
          {"mlxcel-run template -m model.toml --request request.json",
           "mlxcel-run template -m model.toml --system 'Be brief.' -p Hello"},
          join({optionsOf(OptionGroup::Model),
                {optionWithKey("request"), optionWithKey("prompt"), optionWithKey("file")},
                optionsOf(OptionGroup::Template)}),
          renderTemplate};
}

} // namespace mlxcel
