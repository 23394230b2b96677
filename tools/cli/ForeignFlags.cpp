#include "tools/cli/ForeignFlags.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace mlxcel {

std::string adviceOnForeignFlags(std::span<const std::string> arguments) {
  struct Foreign {
    std::vector<std::string_view> spellings;
    std::string_view advice;
  };
  static const Foreign All[] = {
      {{"-ngl", "--n-gpu-layers", "--gpu-layers"},
       "the GPU is used if there is one; see --device, --gpu-memory and --n-cpu-moe"},
      {{"-ot", "--override-tensor", "-cmoe", "-ncmoe"}, "use --cpu-moe or --n-cpu-moe"},
      {{"--ctx-size"}, "use --context"},
      {{"--n-predict", "--predict"}, "use --max-tokens"},
      {{"-hf", "-hfr", "--hf-repo"}, "give the hub id as the model, as in owner/name:Q4_K_M"},
      {{"-t"}, "use --threads"},
      {{"-s"}, "use --seed"},
      {{"-np"}, "use serve's --parallel"},
      {{"-sys", "--system-prompt"}, "use --system"},
      {{"-r", "--reverse-prompt"}, "use --stop"},
      {{"--repeat-penalty"}, "use --repetition-penalty"},
      {{"-ctk", "-ctv", "--cache-type-k", "--cache-type-v"}, "use --kv-cache"},
      {{"-md", "--model-draft"}, "use --draft-model"},
      {{"-mm"}, "use --mmproj"},
      {{"-cnv", "--conversation", "-i", "--interactive"}, "use the command 'chat'"},
      {{"-no-cnv", "--no-conversation"}, "use --no-chat-template"},
      {{"-fa", "--flash-attn", "--jinja", "-cb", "--cont-batching"}, "that is always on"},
      {{"-b", "--batch-size", "-ub", "--ubatch-size", "--no-mmap", "--mlock"},
       "that is chosen for you"},
  };
  std::string advice;
  for (const std::string &argument : arguments) {
    const std::string_view flag = std::string_view(argument).substr(0, argument.find('='));
    for (const Foreign &foreign : All)
      if (std::ranges::count(foreign.spellings, flag))
        advice += fmt::format("\n{} is llama.cpp's. Here {}.", flag, foreign.advice);
  }
  return advice;
}

} // namespace mlxcel
