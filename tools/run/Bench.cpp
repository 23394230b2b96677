#include "runtime/measure/Bench.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/plan/Executor.h"
#include "runtime/support/Csv.h"
#include "runtime/support/Log.h"
#include "tools/cli/Output.h"
#include "tools/run/BenchBuild.h"
#include "tools/run/Command.h"
#include "tools/run/ModelFlags.h"
#include "tools/run/RankFlags.h"
#include "tools/run/WorkloadFlags.h"

#include <nlohmann/json.hpp>

#include <ctime>

namespace mlxcel {
namespace {

constexpr int DefaultNewTokens = 128;
constexpr int DefaultRuns = 5;

/// Those of lablup/mlxcel's decode benchmark, so that results compare.
const CsvRow CsvColumns = {"model",      "model_path",    "prompt_tokens",     "generated_tokens",
                           "prefill_ms", "prefill_tok_s", "decode_ms",         "decode_tok_s",
                           "date",       "hardware",      "mlxcel_version",    "build_type",
                           "max_tokens", "prompt",        "prompt_target_len", "mlxcel_commit",
                           "mlx_commit", "backend",       "decode_path"};

Json asJson(engine::Model &model, const Workload &workload, const BenchResult &result) {
  const auto figures = [&](const WorkloadTimes &times) {
    return Json{{"prefill_ms", 1e3 * times.prefillSeconds},
                {"prefill_tok_s", prefillRate(workload, times)},
                {"decode_ms", 1e3 * times.decodeSeconds},
                {"decode_tok_s", decodeRate(workload, times)}};
  };
  Json json = {{"model", model.name()},
               {"device", model.device().description()},
               {"prompt_tokens", workload.promptTokens},
               {"generated_tokens", workload.newTokens},
               {"batch", workload.batch}};
  json.update(figures(result.typical));
  json.update({{"bytes_per_token", result.bytesPerToken},
               {"bandwidth_bytes_s", result.bandwidth},
               {"bandwidth_share", bandwidthShare(workload, result)},
               {"draft",
                {{"proposed", result.typical.draftsProposed},
                 {"accepted", result.typical.draftsAccepted}}}});
  if (result.hostBytesPerToken)
    json.update({{"host_bytes_per_token", result.hostBytesPerToken},
                 {"host_bandwidth_bytes_s", result.hostBandwidth}});
  if (result.typical.expertHitRate)
    json["expert_hit_rate"] = *result.typical.expertHitRate;
  if (result.typical.draftsProposed)
    json["round_ms"] = 1e3 * result.typical.roundSeconds;
  if (workload.replayedAcceptance)
    json["projection"] = {{"acceptance", *workload.replayedAcceptance}};
  for (const WorkloadTimes &times : result.runs)
    json["runs"].push_back(figures(times));
  return json;
}

std::string asText(const Workload &workload, const BenchResult &result) {
  const auto line = [&](const char *name, auto rate) {
    std::vector<double> rates;
    rates.reserve(result.runs.size());
    for (const WorkloadTimes &times : result.runs)
      rates.push_back(rate(workload, times));
    const auto [least, most] = std::ranges::minmax(rates);
    return fmt::format("{:8}{:10.1f} tok/s  ({:.1f} to {:.1f} in {} runs)\n", name,
                       rate(workload, result.typical), least, most, rates.size());
  };
  std::string text = line("prefill", prefillRate) + line("decode", decodeRate);
  text +=
      fmt::format("{} a token: {:.1f} % of the measured {}/s\n", humanBytes(result.bytesPerToken),
                  100 * bandwidthShare(workload, result), humanBytes(result.bandwidth));
  if (result.hostBytesPerToken)
    text += fmt::format("{} of them are the CPU's, which count at its {}/s\n",
                        humanBytes(result.hostBytesPerToken), humanBytes(result.hostBandwidth));
  if (result.typical.expertHitRate)
    text += fmt::format("{:.1f} % of the chosen experts were in the cache\n",
                        100 * *result.typical.expertHitRate);
  if (result.typical.draftsProposed)
    text += fmt::format("{} of {} drafts accepted; a round takes {:.2f} ms\n",
                        result.typical.draftsAccepted, result.typical.draftsProposed,
                        1e3 * result.typical.roundSeconds);
  if (workload.replayedAcceptance)
    text += fmt::format("A projection: each draft was made right with a chance of {}\n",
                        *workload.replayedAcceptance);
  return text;
}

CsvRow asCsv(engine::Model &model, const Workload &workload, const WorkloadTimes &times) {
  const auto decimal = [](double value) { return fmt::format("{:.2f}", value); };
  const std::time_t now = std::time(nullptr);
  char date[sizeof "2000-01-01"] = {};
  std::strftime(date, sizeof date, "%F", std::gmtime(&now));
  return {model.name(),
          model.checkpoint().path(),
          std::to_string(workload.batch * workload.promptTokens),
          std::to_string(workload.batch * workload.newTokens),
          decimal(1e3 * times.prefillSeconds),
          decimal(prefillRate(workload, times)),
          decimal(1e3 * times.decodeSeconds),
          decimal(decodeRate(workload, times)),
          date,
          model.device().description(),
          ThisBuild.version,
          ThisBuild.type,
          std::to_string(workload.newTokens),
          "random tokens",
          std::to_string(workload.promptTokens),
          ThisBuild.commit,
          "",
          model.compileOptions().target.isCuda() ? "cuda" : "cpu",
          "engine"};
}

void bench(Settings &settings) {
  if (followIfAsked(settings))
    return;
  Workload workload = readWorkload(settings, DefaultNewTokens);
  workload.replayedAcceptance = settings.number("replay_acceptance");
  // A CSV's columns have no place to say that a speed is a projection.
  settings.allowOneOf({"replay_acceptance", "csv"});
  std::optional<CsvFile> csv;
  if (settings.has("csv"))
    csv.emplace(settings.path("csv"), CsvColumns);
  const LocatedModel located = locateModel(settings);
  engine::Model model(located, workload.fit(loadOptions(settings)));

  const BenchResult result =
      runBench(model, workload, settings.integer("runs").value_or(DefaultRuns),
               int(settings.integer("threads").value_or(0)));
  if (csv)
    csv->append(asCsv(model, workload, result.typical));
  if (settings.isOn("json"))
    printJson(asJson(model, workload, result));
  else
    printText(asText(workload, result));
}

} // namespace

Command benchCommand() {
  return {"bench",
          "Time prefill and decode",
          {"mlxcel-run bench -m model.gguf",
           "mlxcel-run bench -m model.gguf --prompt-tokens 8192 --batch 4 --csv results.csv"},
          join({optionsOf(OptionGroup::Model),
                workloadFlags(DefaultNewTokens),
                {optionWithKey("runs"), optionWithKey("csv"), optionWithKey("replay_acceptance")},
                optionsOf(OptionGroup::Draft)}),
          bench};
}

} // namespace mlxcel
