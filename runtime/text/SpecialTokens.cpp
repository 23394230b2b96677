#include "runtime/text/SpecialTokens.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/text/JsonFields.h"

namespace mlxcel::text {
namespace {

Json readGgufConfig(const Checkpoint &checkpoint) {
  constexpr std::pair<const char *, const char *> Keys[] = {
      {"bos_token", "tokenizer.ggml.bos_token_id"},
      {"eos_token", "tokenizer.ggml.eos_token_id"},
      {"unk_token", "tokenizer.ggml.unknown_token_id"},
      {"pad_token", "tokenizer.ggml.padding_token_id"}};
  std::vector<std::string_view> tokens = checkpoint.strings("tokenizer.ggml.tokens");
  Json config = Json::object();
  for (auto [name, key] : Keys) {
    const Json &id = jsonMember(checkpoint.config(), key);
    if (id.is_number_integer() && id.get<uint64_t>() < tokens.size())
      config[name] = tokens[id.get<size_t>()];
  }
  return config;
}

/// One id or a list of them.
void addIds(const Json &value, std::vector<int32_t> &ids) {
  for (const Json &id : value)
    if (id.is_number_integer() && id.get<uint64_t>() <= INT32_MAX)
      ids.push_back(id.get<int32_t>());
}

void addIds(const Checkpoint &checkpoint, std::string_view ggufKey, std::vector<int32_t> &ids) {
  for (const double id : checkpoint.numbers(ggufKey))
    if (id >= 0 && id <= INT32_MAX)
      ids.push_back(int32_t(id));
}

} // namespace

Json readTokenizerConfig(const Checkpoint &checkpoint) {
  if (checkpoint.isGguf())
    return readGgufConfig(checkpoint);
  Json file = readOptionalJson(checkpoint.path() / "tokenizer_config.json");
  Json config = {{"chat_template", jsonMember(file, "chat_template")}};
  for (const auto &[name, value] : file.items()) {
    const Json &text = value.is_object() ? jsonMember(value, "content") : value;
    if (name.ends_with("_token") && text.is_string())
      config[name] = text;
  }
  return config;
}

std::vector<int32_t> declaredEosIds(const Checkpoint &checkpoint) {
  std::vector<int32_t> ids;
  const Json &config = checkpoint.config();
  if (checkpoint.isGguf()) {
    for (const char *key : {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                            "tokenizer.ggml.eom_token_id"})
      addIds(jsonMember(config, key), ids);
    addIds(checkpoint, "tokenizer.ggml.eos_token_ids", ids);
    return ids;
  }
  Json generation = readOptionalJson(checkpoint.path() / "generation_config.json");
  for (const Json *source :
       {&config, &jsonMember(config, "text_config"), &std::as_const(generation)})
    addIds(jsonMember(*source, "eos_token_id"), ids);
  return ids;
}

std::vector<int32_t> suppressedIds(const Checkpoint &checkpoint) {
  std::vector<int32_t> ids;
  if (checkpoint.isGguf()) {
    addIds(checkpoint, "tokenizer.ggml.suppress_tokens", ids);
    return ids;
  }
  const Json generation = readOptionalJson(checkpoint.path() / "generation_config.json");
  addIds(jsonMember(generation, "suppress_tokens"), ids);
  return ids;
}

} // namespace mlxcel::text
