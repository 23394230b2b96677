#include "runtime/text/Tokenizer.h"
#include "tools/cli/Output.h"
#include "tools/run/Command.h"
#include "tools/run/ModelFlags.h"
#include "tools/run/PromptFlags.h"

namespace mlxcel {
namespace {

/// In quotes, so that spaces show, and on one line.
std::string quotedPiece(const text::Tokenizer &tokenizer, int32_t id) {
  const std::string_view piece = tokenizer.piece(id);
  const bool isWhole = tokenizer.decode({&id, 1}) == piece;
  std::string text = "\"";
  for (const unsigned char byte : piece) {
    if (byte == '\n')
      text += "\\n";
    else if (byte < ' ' || byte == 0x7F || (byte > 0x7F && !isWhole))
      text += fmt::format("\\x{:02x}", byte);
    else if (byte == '"' || byte == '\\')
      text += {'\\', char(byte)};
    else
      text += char(byte);
  }
  return text + '"';
}

void tokenize(Settings &settings) {
  const std::string text = readPromptBytes(settings);
  const text::Tokenizer tokenizer{Checkpoint(locateModel(settings, true).checkpoint)};
  std::string out;
  if (settings.isOn("json")) {
    for (const int32_t id : tokenizer.encode(text))
      out += (out.empty() ? "" : ",") + std::to_string(id);
    out = '[' + out + "]\n";
  } else {
    for (const int32_t id : tokenizer.encode(text))
      out += fmt::format("{}\t{}\n", id, quotedPiece(tokenizer, id));
  }
  printText(out);
}

} // namespace

Command tokenizeCommand() {
  return {"tokenize",
          "Show a text's tokens",
          {"mlxcel-run tokenize -m model.toml -p 'Hello, world'",
           "mlxcel-run tokenize -m model.gguf -f article.txt --json"},
          join({optionsOf(OptionGroup::Model), {optionWithKey("prompt"), optionWithKey("file")}}),
          tokenize};
}

} // namespace mlxcel
