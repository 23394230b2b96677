#include "runtime/cuda/CudaDevice.h"
#include "tools/run/Command.h"
#include "tools/run/PromptFlags.h"

#include <algorithm>
#include <unistd.h>

namespace mlxcel {
namespace {

std::span<const Command> commands() {
  static const Command All[] = {
#define MLXCEL_COMMAND(name) name##Command(),
#include "tools/run/Commands.def"
#undef MLXCEL_COMMAND
  };
  return All;
}

void generateOrChat(Settings &settings) {
  const auto chat = std::ranges::find(commands(), "chat", &Command::name);
  const bool chats = !hasPrompt(settings) && isatty(STDIN_FILENO) && chat != commands().end();
  (chats ? chat->run : generateCommand().run)(settings);
}

Command mainCommand() {
  return {"mlxcel-run",
          "Runs a language model, compiling it first if need be. With no command it generates, or\n"
          "chats when it has no prompt and a terminal.",
          {"mlxcel-run HuggingFaceTB/SmolLM2-135M-Instruct -p 'Why is the sky blue?'",
           "mlxcel-run smollm2", "mlxcel-run serve model.gguf --port 8080"},
          generateCommand().flags,
          generateOrChat,
          generateCommand().common};
}

} // namespace
} // namespace mlxcel

int main(int argc, char **argv) {
  mlxcel::claimCudaContexts();
  return mlxcel::runTool({mlxcel::mainCommand(), mlxcel::commands()}, argc, argv);
}
