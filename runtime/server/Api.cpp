#include "runtime/server/Api.h"

#include "runtime/server/Body.h"
#include "runtime/server/Errors.h"
#include "runtime/server/Limits.h"
#include "runtime/server/completions/CompletionWriter.h"
#include "runtime/server/messages/MessagesRequest.h"
#include "runtime/server/messages/MessagesWriter.h"
#include "runtime/server/page/ChatPage.h"
#include "runtime/server/responses/ResponsesWriter.h"
#include "runtime/support/FieldError.h"
#include "runtime/support/Log.h"
#include "runtime/support/Text.h"
#include "runtime/text/ChatTemplate.h"
#include "runtime/text/Tokenizer.h"

#include <ctime>

namespace mlxcel::server {
namespace {

constexpr size_t MaxNotes = 256; // Clients choose the names in them.

void sendJson(HttpResponse &response, const Json &value) {
  response.send(200, "application/json", text::compactJson(value));
}

/// Every route may be asked for with or without "/v1".
std::string_view routeOf(std::string_view path) {
  return path.starts_with("/v1/") ? path.substr(3) : path;
}

void logCompletion(std::string_view prefix, const engine::Completion &end) {
  bool hasRate = end.tokens.size() > 1 && end.decodeSeconds > 0;
  note("{}{} prompt tokens ({} cached) in {:.2f} s, {} new{}: {}", prefix, end.promptTokens,
       end.cachedTokens, end.promptSeconds, end.tokens.size(),
       hasRate ? fmt::format(" at {:.1f} tok/s",
                             static_cast<double>(end.tokens.size() - 1) / end.decodeSeconds)
               : "",
       end.reason == engine::FinishReason::Error ? end.error
                                                 : engine::finishReasonName(end.reason));
}

void prepareChat(Body &body, const LoadedModel &loaded) {
  checkChatFields(body);
  if (jsonMember(body.json, "chat_template_kwargs").size() > limits::TemplateVariables)
    refuseField("chat_template_kwargs",
                fmt::format("has more than {} variables", limits::TemplateVariables));
  loaded.served.addChatDefaults(body.json);
}

void prepareMessages(Body &body, const LoadedModel &loaded) {
  translateMessagesRequest(body);
  prepareChat(body, loaded);
  // In this API a model thinks only when asked to. A default in the template's variables wins.
  if (body.take("reasoning_effort").is_null())
    body.json.emplace("enable_thinking", false);
}

} // namespace

Api::Api(ModelPool &pool, AccessPolicy access)
    : pool(pool), access(std::move(access)), startTime(std::time(nullptr)) {}

void Api::admit(const HttpRequest &request, HttpResponse &response) {
  access.admit(request, response);
}

void Api::handle(HttpRequest &request, HttpResponse &response) {
  try {
    route(request, response);
  } catch (const HttpError &) {
    throw;
  } catch (const Error &error) {
    throw HttpError(400, error.what());
  } catch (const std::exception &error) {
    note("a request failed: {}", error.what());
    throw HttpError(500, error.what());
  }
}

void Api::refuse(const HttpRequest &request, const HttpError &error, HttpResponse &response) {
  recordRefusal(request.path.empty() ? "a connection" : request.method + ' ' + request.path, error);
  const bool isAnthropic = routeOf(request.path).starts_with("/messages");
  response.send(error.status, "application/json",
                text::compactJson(isAnthropic ? anthropicError(error) : openAiError(error)));
}

void Api::recordRefusal(std::string_view what, const HttpError &error) {
  metrics.recordRefusal(error.status);
  note("refused {} with {}: {}", printable(what), error.status, printable(error.what()));
}

void Api::route(HttpRequest &request, HttpResponse &response) {
  using Post = void (Api::*)(Body &, LoadedModel &, HttpResponse &);
  constexpr std::pair<std::string_view, Post> Posts[] = {
      {"/chat/completions", &Api::chat}, {"/completions", &Api::complete},
      {"/messages", &Api::messages},     {"/messages/count_tokens", &Api::countTokens},
      {"/responses", &Api::responses},   {"/tokenize", &Api::tokenize},
      {"/detokenize", &Api::detokenize}};
  const std::string_view path = routeOf(request.path);
  if (request.method == "OPTIONS")
    return response.send(204, "", "");
  auto matches = [&](std::string_view route, std::string_view method) {
    if (path == route && (request.method == "HEAD" ? "GET" : request.method) != method) {
      response.setHeader("Allow", method);
      throw HttpError(405, fmt::format("{} takes {}", printable(request.path), method));
    }
    return path == route;
  };
  for (auto [route, post] : Posts)
    if (matches(route, "POST")) {
      Body body(request);
      try {
        return (this->*post)(body, *leaseModel(body, response), response);
      } catch (const FieldError &error) {
        const FieldError named(body.clientsName(error.field), error.problem);
        throw HttpError(400, named.what(), named.field);
      }
    }
  if (matches("/", "GET"))
    return sendChatPage(response);
  if (matches("/markdown", "POST"))
    return sendMarkdownAsHtml(request, response);
  if (matches("/health", "GET"))
    return sendJson(response, {{"status", "ok"}});
  if (matches("/metrics", "GET"))
    return response.send(200, "text/plain; version=0.0.4", metrics.render(pool.status()));
  if (matches("/models", "GET"))
    return sendJson(response, {{"object", "list"}, {"data", describeModels()}});
  if (constexpr std::string_view One = "/models/"; path.starts_with(One) && matches(path, "GET"))
    return sendJson(response, describeModels()[findModel(percentDecode(path.substr(One.size())))]);
  throw HttpError(404, fmt::format("there is no route '{}'", printable(request.path)));
}

Json Api::describeModels() const {
  constexpr const char *States[] = {"unloaded", "loading", "loaded"};
  Json all = Json::array();
  for (const ModelStatus &status : pool.status()) {
    Json one = {{"id", status.model->name()},     {"object", "model"},
                {"created", startTime},           {"owned_by", "mlxcel"},
                {"status", States[status.state]}, {"input_modalities", Json::array({"text"})}};
    if (status.model->readsImages)
      one["input_modalities"].push_back("image");
    if (status.context)
      one.update({{"max_model_len", *status.context}, {"context_length", *status.context}});
    all.push_back(std::move(one));
  }
  return all;
}

/// A sole model answers to any name, and the first to none.
size_t Api::findModel(const std::string &name) const {
  const std::span<const ServedModel> models = pool.models();
  if (models.size() == 1 || name.empty())
    return 0;
  auto found = std::ranges::find(models, name, &ServedModel::name);
  if (found == models.end())
    found = std::ranges::find(models, name, &ServedModel::givenAs);
  if (found != models.end())
    return found - models.begin();
  std::vector<std::string> names;
  for (const ServedModel &model : models)
    names.push_back(model.name());
  throw HttpError(
      404,
      fmt::format("there is no model '{}': this server has {}", printable(name), join(names, ", ")),
      "model", "model_not_found");
}

ModelPool::Lease Api::leaseModel(Body &body, HttpResponse &response) {
  const bool choosesModel = pool.models().size() > 1;
  const size_t index = findModel(choosesModel ? body.text("model").value_or("") : "");
  try {
    return pool.lease(index, [&] { return response.isClientGone(); });
  } catch (const HttpError &) {
    throw;
  } catch (const std::exception &error) {
    throw HttpError(500,
                    fmt::format("cannot load {}: {}", pool.models()[index].name(), error.what()),
                    "model", "model_load_failed");
  }
}

void Api::chat(Body &body, LoadedModel &loaded, HttpResponse &response) {
  prepareChat(body, loaded);
  const Job job = readChatJob(body, loaded.served.defaults, loaded.model);
  run(job, *makeCompletionWriter(job, body, loaded.model, response), body, loaded, response);
}

void Api::complete(Body &body, LoadedModel &loaded, HttpResponse &response) {
  const Job job = readCompletionJob(body, loaded.served.defaults, loaded.model);
  run(job, *makeCompletionWriter(job, body, loaded.model, response), body, loaded, response);
}

void Api::messages(Body &body, LoadedModel &loaded, HttpResponse &response) {
  prepareMessages(body, loaded);
  const Job job = readChatJob(body, loaded.served.defaults, loaded.model);
  run(job, *makeMessagesWriter(job, loaded.model.name(), response), body, loaded, response);
}

void Api::countTokens(Body &body, LoadedModel &loaded, HttpResponse &response) {
  prepareMessages(body, loaded);
  sendJson(response, {{"input_tokens", loaded.model.tokensOfChat(body.json).size()}});
}

void Api::responses(Body &body, LoadedModel &loaded, HttpResponse &response) {
  ResponsesContext asked = translateResponsesRequest(body);
  prepareChat(body, loaded);
  const Job job = readChatJob(body, loaded.served.defaults, loaded.model);
  run(job, *makeResponsesWriter(job, std::move(asked), loaded.model.name(), response), body, loaded,
      response);
}

void Api::run(const Job &job, ReplyWriter &writer, Body &body, LoadedModel &loaded,
              HttpResponse &response) {
  if (std::string name = body.text("model").value_or(loaded.model.name());
      name != loaded.model.name() && name != loaded.served.givenAs)
    noteOnce(fmt::format("a request for the model '{}' is answered by {}", printable(name),
                         loaded.model.name()));
  for (const std::string &name : body.untakenFields())
    noteOnce(fmt::format("the field '{}' is ignored", printable(name)));
  for (const std::string &remark : body.remarks)
    noteOnce(printable(remark));
  body.release();

  Inbox inbox(job.streams);
  const auto listenerOf = [&](size_t choice) {
    return inbox.listener(choice, [this, &served = loaded.served](const engine::Completion &end) {
      metrics.record(end);
      logCompletion(pool.models().size() > 1 ? served.name() + ": " : "", end);
    });
  };
  try {
    if (!loaded.submit(job, listenerOf)) {
      response.setHeader("Retry-After", "1");
      throw HttpError(429,
                      fmt::format("the queue is full: it holds {} replies", limits::QueuedChoices),
                      {}, "queue_full");
    }
  } catch (const engine::PromptTooLong &error) {
    writer.refuseLongPrompt(error);
    return recordRefusal("a stream", {400, error.what()});
  }
  writer.follow(inbox, job.choices(), job.copies);
}

/// llama.cpp's clients send `content` and `add_special`, and vLLM's the other names.
void Api::tokenize(Body &body, LoadedModel &loaded, HttpResponse &response) {
  std::vector<int32_t> tokens;
  if (body.json.contains("messages")) {
    prepareChat(body, loaded);
    tokens = loaded.model.tokensOfChat(body.json);
  } else if (std::optional<std::string> content = body.text("content")) {
    tokens = loaded.model.tokenizer().encode(*content, body.flag("add_special").value_or(false));
  } else if (std::optional<std::string> prompt = body.text("prompt")) {
    tokens =
        loaded.model.tokenizer().encode(*prompt, body.flag("add_special_tokens").value_or(true));
  } else {
    refuseField("prompt", "or 'content' or 'messages' is required");
  }
  sendJson(response,
           {{"tokens", tokens}, {"count", tokens.size()}, {"max_model_len", loaded.context}});
}

void Api::detokenize(Body &body, LoadedModel &loaded, HttpResponse &response) {
  std::vector<int32_t> tokens = readTokenIds(body.take("tokens"), "tokens");
  if (tokens.size() > limits::DetokenizedIds)
    refuseField("tokens", fmt::format("holds more than {} ids", limits::DetokenizedIds));
  for (const int32_t token : tokens)
    if (token >= std::max(loaded.vocabulary, loaded.model.tokenizer().size()))
      refuseField("tokens", fmt::format("holds {}, which is outside the vocabulary of {}", token,
                                        loaded.vocabulary));
  std::string text = loaded.model.tokenizer().decode(tokens);
  sendJson(response, {{"content", text}, {"prompt", text}});
}

void Api::noteOnce(const std::string &line) {
  std::lock_guard lock(noting);
  if (noted.size() < MaxNotes && noted.insert(line).second)
    logLine(line);
}

} // namespace mlxcel::server
