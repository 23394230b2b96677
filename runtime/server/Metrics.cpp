#include "runtime/server/Metrics.h"

namespace mlxcel::server {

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

std::string Metrics::render(engine::SchedulerLoad load) const {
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
  add("requests_running", "Replies that hold a slot.", load.running);
  add("requests_waiting", "Replies that wait for a slot.", load.waiting);
  add("kv_pages_held", "Pages of 64 tokens that running replies hold, shared ones once.",
      load.pages.held);
  add("kv_pages_committed", "Pages that have memory, be they held, cached or free.",
      load.pages.committed);
  add("kv_pages_limit", "The most pages that the memory budget allows.", load.pages.most);
  add("kv_pages_copied_out_total", "Pages that moved to host memory to make room.",
      double(load.pages.copiedOut));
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
