#include "runtime/server/Job.h"

#include "runtime/engine/RequestSettings.h"
#include "runtime/server/Body.h"
#include "runtime/server/Limits.h"
#include "runtime/settings/OptionTable.h"
#include "runtime/text/ChatTemplate.h"
#include "runtime/text/Tokenizer.h"

#include <cfloat>
#include <charconv>
#include <climits>

namespace mlxcel::server {
namespace {

/// Fields of OpenAI's and of other servers that would change the answer, and are not implemented.
/// Each comes with the values that ask for nothing.
constexpr std::string_view UnsupportedFields = R"({
  "response_format": [{"type": "text"}], "tool_choice": ["auto", "none"], "modalities": [["text"]],
  "functions": [[]], "function_call": ["none"], "audio": [], "web_search_options": [],
  "best_of": [1], "suffix": [""], "grammar": [""], "json_schema": [], "structured_outputs": [],
  "guided_json": [], "guided_regex": [], "guided_choice": [], "guided_grammar": [],
  "use_beam_search": [false], "min_tokens": [0], "stop_token_ids": [[]], "bad_words": [[]],
  "allowed_token_ids": [], "truncate_prompt_tokens": [], "include_stop_str_in_output": [false],
  "continue_final_message": [false], "add_generation_prompt": [true], "chat_template": [],
  "typical_p": [1], "tfs_z": [1], "top_a": [0], "mirostat": [0], "dry_multiplier": [0],
  "xtc_probability": [0], "dynatemp_range": [0]
})";

void refuseUnsupported(Body &body) {
  static const Json fields = parseJson(UnsupportedFields, "the unsupported fields");
  for (const auto &[name, harmless] : fields.get_ref<const Json::object_t &>()) {
    const Json &value = body.take(name);
    if (!value.is_null() && std::find(harmless.begin(), harmless.end(), value) == harmless.end())
      throw HttpError(400,
                      harmless.empty() ? fmt::format("'{}' is not supported", name)
                                       : fmt::format("'{}' is supported only as one of {}", name,
                                                     harmless.dump()),
                      name, "unsupported_parameter");
  }
}

std::map<int32_t, float> readLogitBias(const Json &field) {
  if (!field.is_null() && !field.is_object())
    refuseField("logit_bias", "must be an object");
  std::map<int32_t, float> biases;
  for (const auto &entry : field.items()) {
    const std::string &key = entry.key();
    const Json &bias = entry.value();
    int32_t id = -1;
    bool isId = std::from_chars(key.data(), key.data() + key.size(), id).ptr == &key[key.size()];
    if (!isId || id < 0 || !bias.is_number() || std::abs(bias.get<double>()) > 100)
      refuseField("logit_bias", "must map token ids to numbers from -100 to 100");
    biases[id] = bias.get<float>();
  }
  return biases;
}

std::vector<std::string> readStrings(const Json &field, const std::string &name) {
  std::vector<std::string> strings;
  for (const Json &item : field) { // A string is its own only item.
    if (!item.is_string() || field.is_object())
      refuseField(name, "must be a string or a list of strings");
    strings.push_back(item.get<std::string>());
    if (strings.size() > limits::StopStrings || strings.back().size() > limits::StopStringBytes)
      refuseField(name, fmt::format("takes at most {} strings of {} bytes", limits::StopStrings,
                                    limits::StopStringBytes));
  }
  return strings;
}

/// The values of a field that is there, as they would be typed after the option's flag.
std::vector<std::string> readField(Body &body, const std::string &name, const Option &option) {
  const Bounds range = option.also.fieldRange.value_or(option.range);
  const auto spell = [&](double number) {
    return std::vector{fmt::format("{}", std::max(number, option.range.least))};
  };
  const Json &field = body.take(name);
  switch (option.type) {
  case Option::Switch:
    return {*body.flag(name) ? "true" : "false"};
  case Option::Integer:
    return spell(*body.integer(name, int(std::max<double>(range.least, INT_MIN)),
                               int(std::min<double>(range.most, INT_MAX))));
  case Option::Number:
    return spell(*body.number(name, range.least, std::min<double>(range.most, FLT_MAX)));
  case Option::Seed:
    if (!field.is_number_integer())
      refuseField(name, "must be an integer");
    return {std::to_string(field.get<uint64_t>())};
  case Option::Texts:
    return readStrings(field, name);
  default:
    return {*body.text(name)};
  }
}

RunSettings readSettings(Body &body) {
  RunSettings settings;
  for (const Option &option : allOptions())
    for (const std::string &name : option.also.fields)
      if (!body.take(name).is_null())
        settings[option.key()] = readField(body, name, option);
  return settings;
}

Job readSharedFields(Body &body, const engine::Request &defaults) {
  refuseUnsupported(body);
  Job job{.streams = body.flag("stream").value_or(false), .settings = defaults};
  job.streamsUsage = jsonMember(body.take("stream_options"), "include_usage") == true;
  job.copies = body.integer("n", 1, limits::ChoicesPerRequest).value_or(1);
  engine::applySettings(job.settings, readSettings(body));
  job.settings.sampler.logitBias = readLogitBias(body.take("logit_bias"));
  return job;
}

void checkTools(const Json &tools) {
  for (const Json &tool : tools)
    if (text::textMember(tool, "type") != "function" ||
        text::textMember(jsonMember(tool, "function"), "name").empty())
      refuseField("tools", "must be a list of tools of type 'function', each with a name");
}

} // namespace

engine::Request Job::request(size_t choice) const {
  engine::Request result = settings;
  result.prompt = prompts[choice / copies];
  result.sampler.seed += choice % copies;
  return result;
}

Job readChatJob(Body &body, const engine::Request &defaults, const text::ChatTemplate &chatTemplate,
                const text::Tokenizer &tokenizer) {
  Job job = readSharedFields(body, defaults);
  job.isChat = true;
  job.settings.logprobs = body.flag("logprobs").value_or(false);
  job.settings.topLogprobs = body.integer("top_logprobs", 0, limits::TopLogprobs).value_or(0);
  if (job.settings.topLogprobs && !job.settings.logprobs)
    refuseField("top_logprobs", "needs 'logprobs' to be true");
  if (body.flag("echo").value_or(false))
    refuseField("echo", "is supported only by /v1/completions");
  bool allowsManyCalls = body.flag("parallel_tool_calls").value_or(true);
  checkTools(body.take("tools"));
  for (const char *name : {"messages", "documents", "reasoning_effort", "chat_template_kwargs"})
    body.take(name);

  text::ChatPrompt prompt = chatTemplate.prompt(body.json, tokenizer);
  if (prompt.omitsTools)
    refuseField("tools", "cannot be used: the model's chat template has no tool calls that are "
                         "understood (see --chat-template-file)");
  job.prompts.push_back({std::move(prompt.tokens), std::move(prompt.boundaries)});
  text::ReplyParser parser(prompt.reply, body.json);
  for (int i = 0; i < job.copies; ++i)
    job.choices.push_back(makeChatChoice(tokenizer, job.settings, parser, allowsManyCalls));
  return job;
}

Job readCompletionJob(Body &body, const engine::Request &defaults,
                      const text::Tokenizer &tokenizer) {
  Job job = readSharedFields(body, defaults);
  std::optional<int> top = body.integer("logprobs", 0, limits::TopLogprobs);
  bool echoes = body.flag("echo").value_or(false);
  job.settings.logprobs = top.has_value();
  job.settings.topLogprobs = top.value_or(0);
  if (echoes && top)
    job.settings.scoreFrom = 1;

  size_t echoed = 0;
  auto add = [&](const Json &prompt) {
    std::vector<int32_t> tokens = prompt.is_string()
                                      ? tokenizer.encodePrompt(prompt.get<std::string_view>())
                                      : readTokenIds(prompt, "prompt");
    if (job.choices.size() + job.copies > limits::ChoicesPerRequest)
      refuseField("prompt",
                  fmt::format("and 'n' ask for more than {} choices", limits::ChoicesPerRequest));
    echoed += echoes ? tokens.size() * job.copies * (1 + job.settings.topLogprobs) : 0;
    if (echoed > limits::EchoedLogprobs)
      refuseField("echo", fmt::format("asks for more than {} tokens and log-probabilities",
                                      limits::EchoedLogprobs));
    Echo echo;
    if (echoes)
      echo = {prompt.is_string() ? prompt.get<std::string>() : tokenizer.decode(tokens), tokens};
    for (int i = 0; i < job.copies; ++i)
      job.choices.push_back(makeTextChoice(tokenizer, job.settings, echo));
    job.prompts.push_back({.tokens = std::move(tokens)});
  };
  const Json &field = body.take("prompt");
  if (!field.is_string() && (!field.is_array() || field.empty()))
    refuseField("prompt", "must be a string, a list of token ids, or a list of either");
  if (field.is_string() || field[0].is_number())
    add(field);
  else
    std::for_each(field.begin(), field.end(), add);
  return job;
}

} // namespace mlxcel::server
