#include "runtime/server/Api.h"
#include "runtime/server/HttpServer.h"
#include "runtime/server/Limits.h"
#include "runtime/support/Log.h"
#include "runtime/support/LogQueue.h"
#include "tools/run/Command.h"
#include "tools/run/RankFlags.h"
#include "tools/run/ServedModels.h"
#include "tools/run/SignalHandler.h"

#include <algorithm>
#include <cstdlib>
#include <thread>

namespace mlxcel {
namespace {

constexpr int DefaultPort = 8080;

server::HttpServer *runningServer = nullptr;

void serve(Settings &settings) {
  if (followIfAsked(settings))
    return;
  // Other users of the machine can read a flag, in the list of processes.
  if (const char *key = std::getenv("MLXCEL_API_KEY"); key && !settings.has("api_key"))
    settings.set("api_key", key);
  const std::vector<server::ServedModel> models = locateServedModels(settings);
  // An unset shell variable must not open the server to everyone.
  for (const char *key : {"api_key", "host"})
    if (settings.has(key) && settings.text(key).empty())
      throw UsageError(key == std::string("host") ? "--host is empty"
                                                  : "--api-key or MLXCEL_API_KEY is empty");

  server::HttpServer server(settings.text("host", "127.0.0.1"),
                            int(settings.integer("port").value_or(DefaultPort)));
  server::ModelPool pool(models);
  pool.lease(0, [] { return false; }); // The others are loaded when a request names them.
  server::Api api(pool, {settings.text("api_key"), settings.texts("cors_origin")});

  runningServer = &server;
  const auto stop = [](int) { runningServer->stop(); };
  const SignalHandler onInterrupt(SIGINT, stop), onTerminate(SIGTERM, stop);
  if (!server.isLoopback() && !settings.has("api_key"))
    note("warning: anyone who can reach this address can use the model; see --api-key");
  note("listening on {}", server.url());
  neverWaitForLog();

  const size_t bodyBytes = std::ranges::none_of(models, &server::ServedModel::readsImages)
                               ? server::limits::BodyBytes
                               : server::limits::BodyBytesWithImages;
  const std::jthread connections([&] { server.run(api, bodyBytes, [&] { pool.stop(); }); });
  try {
    pool.wait();
  } catch (...) {
    server.stop();
    throw;
  }
}

} // namespace

Command serveCommand() {
  Flags modelFlags = optionsOf(OptionGroup::Model);
  std::ranges::find(modelFlags, "model", &Option::key)->help +=
      ". Repeatable: each model is loaded when a request names it";
  return {"serve",
          "Serve OpenAI's and Anthropic's APIs, and a chat page",
          {"mlxcel-run serve -m HuggingFaceTB/SmolLM2-135M-Instruct",
           "mlxcel-run serve -m model.gguf --host 0.0.0.0 --api-key \"$KEY\" --parallel 8",
           "mlxcel-run serve -m large.gguf --alias large -m small.gguf --alias small"},
          join({modelFlags, optionsOf(OptionGroup::Serve), optionsOf(OptionGroup::Sampler),
                optionsOf(OptionGroup::Template), optionsOf(OptionGroup::Draft)}),
          serve,
          {"model", "alias", "host", "port", "api_key", "context", "parallel", "device"}};
}

} // namespace mlxcel
