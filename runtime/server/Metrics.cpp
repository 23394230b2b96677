#include "runtime/server/Metrics.h"

#include "runtime/support/Json.h"

#include <nlohmann/json.hpp>

namespace mlxcel::server {
namespace {

engine::SchedulerLoad totalLoad(std::span<const ModelStatus> models) {
  engine::SchedulerLoad total;
  for (const ModelStatus &model : models) {
    total.running += model.load.running;
    total.waiting += model.load.waiting;
    total.pages.held += model.load.pages.held;
    total.pages.committed += model.load.pages.committed;
    total.pages.most += model.load.pages.most;
    total.pages.copiedOut += model.load.pages.copiedOut;
    total.experts.hits += model.load.experts.hits;
    total.experts.misses += model.load.experts.misses;
  }
  return total;
}

} // namespace

void Metrics::record(const engine::Completion &completion) {
  std::lock_guard lock(mutex);
  ++finished[completion.reason];
  promptTokens += completion.promptTokens;
  cachedTokens += completion.cachedTokens;
  newTokens += static_cast<double>(completion.tokens.size());
  draftsProposed += completion.draftsProposed;
  draftsAccepted += completion.draftsAccepted;
  queueSeconds += completion.queueSeconds;
  promptSeconds += completion.promptSeconds;
  decodeSeconds += completion.decodeSeconds;
}

void Metrics::recordRefusal(int status) {
  std::lock_guard lock(mutex);
  ++refused[status];
}

std::string Metrics::render(std::span<const ModelStatus> models) const {
  const engine::SchedulerLoad load = totalLoad(models);
  std::lock_guard lock(mutex);
  std::string text;
  auto declare = [&](std::string_view name, std::string_view help) {
    text += fmt::format("# HELP mlxcel_{0} {1}\n# TYPE mlxcel_{0} {2}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge");
  };
  auto add = [&](std::string_view name, std::string_view help, double value) {
    declare(name, help);
    text += fmt::format("mlxcel_{} {}\n", name, value);
  };
  auto addForEachModel = [&](std::string_view name, std::string_view help, auto valueOf) {
    declare(name, help);
    // A name has no control characters, so JSON quotes it as Prometheus does.
    for (const ModelStatus &status : models)
      text += fmt::format("mlxcel_{}{{model={}}} {}\n", name, compactJson(status.model->name()),
                          std::invoke(valueOf, status));
  };
  addForEachModel("model_loaded", "Whether the model is in memory.", [](const ModelStatus &status) {
    return int(status.state == ModelStatus::Loaded);
  });
  addForEachModel("model_loads_total", "Times that it was loaded.", &ModelStatus::loads);
  addForEachModel("model_load_failures_total", "Times that loading it failed.",
                  &ModelStatus::failedLoads);
  add("requests_running", "Replies that hold a slot.", load.running);
  add("requests_waiting", "Replies that wait for a slot, or for their model.", load.waiting);
  add("kv_pages_held", "Pages of 64 tokens that running replies hold, shared ones once.",
      load.pages.held);
  add("kv_pages_committed", "Pages that have memory, be they held, cached or free.",
      load.pages.committed);
  add("kv_pages_limit", "The most pages that the memory budget allows.", load.pages.most);
  add("kv_pages_copied_out_total", "Pages that moved to host memory to make room.",
      double(load.pages.copiedOut));
  add("expert_cache_hits_total", "Chosen experts that the GPU's cache held.",
      double(load.experts.hits));
  add("expert_cache_misses_total", "Those that it left to the CPU.", double(load.experts.misses));
  declare("requests_finished_total", "Replies that have ended.");
  for (engine::FinishReason reason : {engine::FinishReason::Stop, engine::FinishReason::Length,
                                      engine::FinishReason::Cancelled, engine::FinishReason::Error})
    text += fmt::format("mlxcel_requests_finished_total{{reason=\"{}\"}} {}\n",
                        engine::finishReasonName(reason),
                        finished.contains(reason) ? finished.at(reason) : 0);
  declare("requests_refused_total", "HTTP requests that got an error status.");
  for (auto [status, count] : refused)
    text += fmt::format("mlxcel_requests_refused_total{{status=\"{}\"}} {}\n", status, count);
  add("prompt_tokens_total", "Tokens of prompts, cached or not.", promptTokens);
  add("cached_tokens_total", "Tokens of prompts that were not computed again.", cachedTokens);
  add("generated_tokens_total", "Tokens of replies.", newTokens);
  add("draft_tokens_proposed_total", "Tokens that the drafter proposed.", draftsProposed);
  add("draft_tokens_accepted_total", "Proposed tokens that were right.", draftsAccepted);
  add("queue_seconds_total", "Time spent waiting for a slot.", queueSeconds);
  add("prompt_seconds_total", "Time from getting a slot to the first token.", promptSeconds);
  add("decode_seconds_total", "Time from the first token to the last.", decodeSeconds);
  return text;
}

} // namespace mlxcel::server
