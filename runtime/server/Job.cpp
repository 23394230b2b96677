#include "runtime/server/Job.h"

#include "runtime/engine/Model.h"
#include "runtime/engine/Scheduler.h"
#include "runtime/server/Body.h"
#include "runtime/server/Limits.h"
#include "runtime/server/RequestFields.h"
#include "runtime/text/ChatTemplate.h"
#include "runtime/text/Tokenizer.h"

namespace mlxcel::server {
namespace {

Job readSharedFields(Body &body, engine::Request settings) {
  Job job{.streams = body.flag("stream").value_or(false), .settings = std::move(settings)};
  job.copies = body.integer("n", 1, limits::ChoicesPerRequest).value_or(1);
  return job;
}

void checkTools(const Json &tools) {
  for (const Json &tool : tools)
    if (text::textMember(tool, "type") != "function" ||
        text::textMember(jsonMember(tool, "function"), "name").empty())
      refuseField("tools", "must be a list of tools of type 'function', each with a name");
}

} // namespace

void Job::submitTo(engine::Scheduler &scheduler, uint64_t group,
                   const std::function<engine::Listener(size_t choice)> &listenerOf) const {
  for (size_t choice = 0; choice < choices(); ++choice) {
    engine::Request request = settings;
    request.prompt = prompts[choice / copies];
    request.sampler.seed =
        settings.hasChosenSeed ? settings.sampler.seed + choice % copies : engine::randomSeed();
    request.group = group;
    request.isFollowed = choice + 1 < choices();
    scheduler.submit(std::move(request), listenerOf(choice));
  }
}

void checkChatFields(Body &body) {
  if (!jsonMember(body.json, "messages").is_array() || body.json["messages"].empty())
    refuseField("messages", "must be a list of at least one message");
  body.text("reasoning_effort");
  for (const char *flag : {"enable_thinking", "continue_final_message", "add_generation_prompt"})
    body.flag(flag);
}

Job readChatJob(Body &body, const engine::Request &defaults, const engine::Model &model) {
  checkTools(body.take("tools"));
  auto [prompt, forEngine] = model.readChat(body.json);
  Job job = readSharedFields(body, readRequestFields(body, defaults, model, &prompt));
  job.settings.logprobs = body.flag("logprobs").value_or(false);
  job.settings.topLogprobs = body.integer("top_logprobs", 0, limits::TopLogprobs).value_or(0);
  if (job.settings.topLogprobs && !job.settings.logprobs)
    refuseField("top_logprobs", "needs 'logprobs' to be true");
  if (body.flag("echo").value_or(false))
    refuseField("echo", "is supported only by /v1/completions");
  bool allowsManyCalls = body.flag("parallel_tool_calls").value_or(true);
  for (const char *name : {"messages", "documents", "reasoning_effort", "chat_template_kwargs",
                           "enable_thinking", "continue_final_message", "add_generation_prompt"})
    body.take(name);

  job.prompts.push_back(std::move(forEngine));
  job.chat = {prompt.reply, std::make_shared<const Json>(body.take("tools")), allowsManyCalls};
  return job;
}

Job readCompletionJob(Body &body, const engine::Request &defaults, const engine::Model &model) {
  const text::Tokenizer &tokenizer = model.tokenizer();
  Job job = readSharedFields(body, readRequestFields(body, defaults, model, nullptr));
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
    if (job.choices() + job.copies > limits::ChoicesPerRequest)
      refuseField("prompt",
                  fmt::format("and 'n' ask for more than {} choices", limits::ChoicesPerRequest));
    echoed += echoes ? tokens.size() * job.copies * (1 + job.settings.topLogprobs) : 0;
    if (echoed > limits::EchoedLogprobs)
      refuseField("echo", fmt::format("asks for more than {} tokens and log-probabilities",
                                      limits::EchoedLogprobs));
    if (echoes)
      job.echoes.push_back(prompt.is_string() ? prompt.get<std::string>()
                                              : tokenizer.decode(tokens));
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
