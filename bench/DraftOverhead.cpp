// draft-overhead MODEL [DEVICE]: what drafting costs where it cannot help, and gains on an edit,
// for one sequence and for batches. The cost is a few percent, less than a busy machine drifts in a
// second, so the arms take turns every few tokens.
#include "bench/ModelBenchmark.h"
#include "runtime/engine/Decoder.h"
#include "runtime/engine/Model.h"
#include "runtime/engine/drafting/PromptLookup.h"
#include "runtime/support/File.h"
#include "runtime/text/ChatTemplate.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <list>

using namespace mlxcel;

namespace {

constexpr int NewTokens = 256, TokensPerTurn = 4, Arms = 4;

struct Task {
  const char *name;
  std::vector<std::string> questions;
  std::vector<int> batches;
};

Task prose() {
  return {"prose",
          {"Write a short story about a lighthouse keeper who receives an unexpected letter.",
           "Explain to a child why the seasons change.",
           "Describe a walk through a market town on a rainy morning.",
           "What should I think about before I adopt a dog?"},
          {1, 4, kernels::MaxStepRows / Arms}};
}

Task edit() {
  const std::string code = readFile(MLXCEL_EDITED_CODE);
  Task task{"edit", {}, {1, 4}};
  for (const char *change :
       {"the function to report", "totals to sums", "ranked to best", "amount to value"})
    task.questions.push_back(
        fmt::format("Rename {}, and print all of the code again:\n\n{}", change, code));
  return task;
}

/// Guesses the first token of the vocabulary, which no reply has.
class WrongDrafter : public engine::SerialDrafter {
public:
  engine::Drafts guess(const engine::DraftContext &, int count) override {
    return engine::Drafts(count);
  }
};

class Arm {
public:
  Arm(const char *name, engine::Model &model, engine::Drafter *drafter)
      : name(name), model(model),
        decoder(model.engine(),
                {.drafter = drafter, .mostDrafts = kernels::UsualSequenceRows - 1}) {}

  const char *name;
  double seconds = 0;

  void add(const std::string &question) {
    engine::Engine &engine = model.engine();
    const Json body = {{"messages", {{{"role", "user"}, {"content", question}}}}};
    const engine::Prompt prompt{model.chatTemplate().prompt(body, model.tokenizer()).tokens};
    engine::Generation &generation =
        generations.emplace_back(engine::Request{.prompt = prompt, .maxTokens = NewTokens},
                                 engine::Listener(), engine, model.tokenizer());
    const engine::Sequence sequence = engine.open();
    generation.start(sequence, 0);
    engine.setSampler(sequence, generation.request.sampler, int(prompt.tokens.size()));
    decoder.begin(generation);
    while (engine.length(sequence) < generation.tailStart())
      engine.prefill(sequence, generation.prefillPlan.pieceAt(engine.length(sequence)));
    engine.executor().finish();
  }

  /// Until its replies have so many tokens in all. Gives false once they have all ended.
  bool advanceTo(size_t tokens) {
    const engine::Stopwatch clock;
    while (!unfinished().empty() && repliedTokens() < tokens)
      decoder.step(unfinished(), true);
    model.engine().executor().finish();
    seconds += clock.seconds();
    return !unfinished().empty();
  }

  /// Gives the texts, one after another.
  std::vector<int32_t> finish() {
    std::vector<int32_t> texts;
    for (const engine::Generation &generation : generations) {
      std::ranges::copy(generation.tokens(), std::back_inserter(texts));
      model.engine().close(*generation.sequence());
    }
    generations.clear();
    return texts;
  }

private:
  std::vector<engine::Generation *> unfinished() {
    std::vector<engine::Generation *> found;
    for (engine::Generation &generation : generations)
      if (!generation.isDone())
        found.push_back(&generation);
    return found;
  }

  size_t repliedTokens() const {
    size_t tokens = 0;
    for (const engine::Generation &generation : generations)
      tokens += generation.tokens().size() - generation.request.prompt.tokens.size();
    return tokens;
  }

  engine::Model &model;
  engine::Decoder decoder;
  std::list<engine::Generation> generations;
};

void race(engine::Model &model, const Task &task, int batch) {
  engine::PromptLookup lookup;
  WrongDrafter wrong;
  std::array<Arm, Arms> arms{{{"plain", model, nullptr},
                              {"plain again", model, nullptr},
                              {"prompt lookup", model, &lookup},
                              {"always wrong", model, &wrong}}};
  for (size_t first = 0; first < task.questions.size(); first += batch) {
    for (Arm &arm : arms)
      for (int index = 0; index < batch; ++index)
        arm.add(task.questions[(first + index) % task.questions.size()]);
    for (size_t turn = 1, running = Arms; running > 0; ++turn) {
      running = 0;
      for (size_t index = 0; index < Arms; ++index)
        running += arms[(turn + index) % Arms].advanceTo(turn * batch * TokensPerTurn);
    }
    const std::vector<int32_t> plain = arms[0].finish();
    for (Arm &arm : std::span(arms).subspan(1))
      if (arm.finish() != plain)
        fail("{} changed the text", arm.name);
  }
  fmt::print("| {} | {} | {:.2f} |", task.name, batch, arms[0].seconds);
  for (const Arm &arm : std::span(arms).subspan(1))
    fmt::print(" {:.3f} |", arms[0].seconds / arm.seconds);
  fmt::print("\n");
}

void measure(const char *name, const char *device) {
  engine::Model model(name,
                      {.device = device, .context = 2 * NewTokens, .slots = kernels::MaxStepRows});
  fmt::print("Speeds are in times plain.\n\n"
             "| Task | Sequences | Plain, s | Plain again | Prompt lookup | Always wrong |\n"
             "|---|---:|---:|---:|---:|---:|\n");
  for (const Task &task : {edit(), prose()})
    for (const int batch : task.batches)
      race(model, task, batch);
}

} // namespace

int main(int argc, char **argv) { return runModelBenchmark(argc, argv, measure); }
