#include "runtime/engine/Engine.h"
#include "runtime/server/Api.h"
#include "runtime/server/HttpServer.h"
#include "runtime/server/Limits.h"
#include "runtime/support/Log.h"
#include "runtime/support/LogQueue.h"
#include "runtime/text/Tokenizer.h"
#include "tools/run/Command.h"
#include "tools/run/ModelFlags.h"
#include "tools/run/RequestFlags.h"
#include "tools/run/SignalHandler.h"

#include <nlohmann/json.hpp>

#include <cstdlib>
#include <thread>

namespace mlxcel {
namespace {

constexpr int DefaultPort = 8080;
constexpr int FewestByDefault = 4;

server::HttpServer *runningServer = nullptr;

server::ApiOptions apiOptions(const Settings &settings, engine::Model &model) {
  server::ApiOptions options{
      .access = {settings.text("api_key"), settings.texts("cors_origin")},
      .defaults = requestDefaults(settings, model.checkpoint()),
      .hasFixedSeed = settings.has("seed"),
      .addChatDefaults = [&settings](Json &request) { addTemplateDefaults(request, settings); }};
  model.engine().checkSampler(options.defaults.sampler);
  return options;
}

void serve(Settings &settings) {
  // Other users of the machine can read a flag, in the list of processes.
  if (const char *key = std::getenv("MLXCEL_API_KEY"); key && !settings.has("api_key"))
    settings.set("api_key", key);
  const LocatedModel located = locateModel(settings);
  // An unset shell variable must not open the server to everyone.
  for (const char *key : {"api_key", "host"})
    if (settings.has(key) && settings.text(key).empty())
      throw UsageError(key == std::string("host") ? "--host is empty"
                                                  : "--api-key or MLXCEL_API_KEY is empty");
  Json trial = Json::object();
  addTemplateDefaults(trial, settings); // A mistake in the flags shows now, not in each request.

  server::HttpServer server(settings.text("host", "127.0.0.1"),
                            int(settings.integer("port").value_or(DefaultPort)));
  engine::LoadOptions load = loadOptions(settings, true);
  load.slots = int(settings.integer("parallel").value_or(FewestByDefault));
  load.addsSlots = !settings.has("parallel");
  engine::Model model(located, load);
  model.engine().executor().finishLoading();
  model.tokenizer().encode(""); // Fails for a model that has no tokenizer.

  const std::unique_ptr<engine::Scheduler> scheduler = model.makeScheduler({.logsMisses = true});
  server::Api api(model, *scheduler, apiOptions(settings, model));

  runningServer = &server;
  const auto stop = [](int) { runningServer->stop(); };
  const SignalHandler onInterrupt(SIGINT, stop), onTerminate(SIGTERM, stop);
  if (!server.isLoopback() && !settings.has("api_key"))
    note("warning: anyone who can reach this address can use the model; see --api-key");
  note("up to {} replies at once", model.engine().slots());
  note("listening on {}", server.url());
  neverWaitForLog();

  const size_t bodyBytes = model.compileOptions().vision == Vision::None
                               ? server::limits::BodyBytes
                               : server::limits::BodyBytesWithImages;
  // The scheduler stays on the thread that opened the device.
  const std::jthread connections([&] { server.run(api, bodyBytes, [&] { api.stop(); }); });
  try {
    scheduler->serve();
  } catch (...) {
    api.stop();
    server.stop();
    throw;
  }
}

} // namespace

Command serveCommand() {
  return {"serve",
          "Serve OpenAI's and Anthropic's APIs over HTTP",
          {"mlxcel-run serve -m HuggingFaceTB/SmolLM2-135M-Instruct",
           "mlxcel-run serve -m model.gguf --host 0.0.0.0 --api-key \"$KEY\" --parallel 8"},
          join({optionsOf(OptionGroup::Model), optionsOf(OptionGroup::Serve),
                optionsOf(OptionGroup::Sampler), optionsOf(OptionGroup::Template),
                optionsOf(OptionGroup::Draft)}),
          serve,
          {"model", "host", "port", "api_key", "context", "parallel", "device"}};
}

} // namespace mlxcel
