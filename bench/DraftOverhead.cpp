// draft-overhead MODEL [DEVICE]: what drafting costs where it cannot help. That is a few percent,
// less than a busy machine drifts in a second, so the arms take turns every few tokens.
#include "bench/ModelBenchmark.h"
#include "runtime/engine/Decoder.h"
#include "runtime/engine/Model.h"
#include "runtime/engine/drafting/PromptLookup.h"
#include "runtime/text/ChatTemplate.h"

#include <nlohmann/json.hpp>

#include <algorithm>

using namespace mlxcel;

namespace {

constexpr int NewTokens = 256, TokensPerTurn = 4;
constexpr const char *Prompts[] = {
    "Write a short story about a lighthouse keeper who receives an unexpected letter.",
    "Explain to a child why the seasons change.",
    "Describe a walk through a market town on a rainy morning.",
    "What should I think about before I adopt a dog?"};

/// Guesses anything but what the text has next.
class WrongDrafter : public engine::SerialDrafter {
public:
  std::vector<int32_t> text;

  engine::Drafts guess(const engine::DraftContext &context, int count) override {
    engine::Drafts drafts(count, text[context.tokens.size()] == 0);
    return drafts;
  }
};

class Arm {
public:
  Arm(const char *name, engine::Model &model, engine::Drafter *drafter)
      : name(name), model(model), decoder(model.engine(), {.drafter = drafter}) {}

  const char *name;
  double seconds = 0;

  void start(const engine::Prompt &prompt) {
    engine::Engine &engine = model.engine();
    if (generation)
      engine.close(sequence);
    generation = std::make_unique<engine::Generation>(
        engine::Request{.prompt = prompt, .maxTokens = NewTokens}, engine::Listener(), engine,
        model.tokenizer());
    sequence = engine.open();
    generation->start(sequence, 0);
    engine.setSampler(sequence, generation->request.sampler, int(prompt.tokens.size()));
    decoder.begin(*generation);
    while (engine.length(sequence) < generation->tailStart())
      engine.prefill(sequence, generation->prefillPlan.pieceAt(engine.length(sequence)));
    engine.executor().finish();
  }

  void advanceTo(size_t length) {
    engine::Generation *const alone = generation.get();
    const engine::Stopwatch clock;
    while (!alone->isDone() && alone->tokens().size() < length)
      decoder.step({&alone, 1}, true);
    model.engine().executor().finish();
    seconds += clock.seconds();
  }

  std::span<const int32_t> tokens() const { return generation->tokens(); }

private:
  engine::Model &model;
  engine::Decoder decoder;
  engine::Sequence sequence = 0;
  std::unique_ptr<engine::Generation> generation;
};

void measure(const char *name, const char *device) {
  engine::Model model(name, {.device = device, .context = 2 * NewTokens, .slots = 5});
  engine::PromptLookup lookup;
  WrongDrafter wrong;
  Arm reference("reference", model, nullptr);
  std::array<Arm, 4> arms{{{"plain", model, nullptr},
                           {"plain again", model, nullptr},
                           {"prompt lookup", model, &lookup},
                           {"always wrong", model, &wrong}}};

  for (const char *question : Prompts) {
    const Json body = {{"messages", {{{"role", "user"}, {"content", question}}}}};
    const engine::Prompt prompt{model.chatTemplate().prompt(body, model.tokenizer()).tokens};
    reference.start(prompt);
    reference.advanceTo(prompt.tokens.size() + NewTokens);
    wrong.text.assign(reference.tokens().begin(), reference.tokens().end());

    for (Arm &arm : arms)
      arm.start(prompt);
    for (size_t turn = 0, length = prompt.tokens.size(); length < wrong.text.size(); ++turn) {
      length += TokensPerTurn;
      for (size_t index = 0; index < arms.size(); ++index)
        arms[(turn + index) % arms.size()].advanceTo(length);
    }
    for (const Arm &arm : arms)
      if (!std::ranges::equal(arm.tokens(), wrong.text))
        fail("{} changed the text", arm.name);
  }

  fmt::print("| Drafter | Seconds | Speed, in times plain |\n|---|---:|---:|\n");
  for (const Arm &arm : arms)
    fmt::print("| {} | {:.2f} | {:.3f} |\n", arm.name, arm.seconds, arms[0].seconds / arm.seconds);
}

} // namespace

int main(int argc, char **argv) { return runModelBenchmark(argc, argv, measure); }
