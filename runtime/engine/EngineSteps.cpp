// The engine's decode steps: plain, queued ahead, joined with a piece, and as rounds of drafting.
#include "runtime/engine/Engine.h"

#include <algorithm>

namespace mlxcel::engine {
namespace {

/// Where launches block, as under a debugger, a queued step's masks can never come in time.
constexpr int MostLateMasks = 3;

} // namespace

std::vector<int> agreedPath(const StepInput &input, std::span<const int32_t> sampled) {
  std::vector<int> path = {input.knownRows};
  for (int row = input.knownRows + 1; row < std::ssize(input.tokens); ++row)
    if ((input.parents.empty() ? row - 1 : input.parents[row]) == path.back() &&
        input.tokens[row] == sampled[path.back()])
      path.push_back(row);
  return path;
}

bool Engine::isQueued(std::span<const StepInput> inputs) const {
  return std::ranges::equal(inputs, queued, [](const StepInput &input, const QueuedRow &row) {
    return input.sequence == row.sequence && input.tokens.size() == 1 &&
           input.tokens[0] == row.token;
  });
}

int Engine::likeliest(const StepInput &input) const {
  return std::clamp(*input.topLogprobs, 0, vocabularySize);
}

/// Whether the device works out the log-probabilities. If not, they take the step's logits.
bool Engine::isReported(const StepInput &input) const {
  return input.topLogprobs && likeliest(input) <= kernels::LogprobReport::MostLikeliest &&
         !backEnd->logprobReports().empty();
}

void Engine::takeLogprobs(std::span<const StepInput> inputs, std::span<const int32_t> sampled) {
  stepLogprobs.assign(sampled.size(), {});
  for (int end = 0; const StepInput &input : inputs) {
    const int first = end + input.knownRows;
    end += int(input.tokens.size());
    for (int row = first; row < end; ++row)
      if (input.topLogprobs && sampled[row] != kernels::InvalidToken)
        stepLogprobs[row] = isReported(input)
                                ? logprobsOf(backEnd->logprobReports()[row], likeliest(input))
                                : logprobsOf(logits(row), sampled[row], likeliest(input));
  }
}

/// The device moves the rows on by itself, so their pages are mapped a step early.
bool Engine::prepareLookahead(std::span<const StepInput> inputs) {
  return looksAhead && std::ranges::all_of(inputs, [&](const StepInput &input) {
           return input.tokens.size() == 1 && (!input.filter || lateMasks < MostLateMasks) &&
                  (!input.topLogprobs || isReported(input)) && length(input.sequence) < context() &&
                  reserve(input.sequence, length(input.sequence) + 1);
         });
}

/// Its rows were never appended, and `begin` has accounted for what they overwrite.
void Engine::undoQueuedStep() {
  if (queued.empty())
    return;
  queued.clear();
  backEnd->collect();
}

void Engine::maskQueuedStep(std::span<const StepInput> inputs) {
  if (std::ranges::none_of(inputs, &StepInput::filter))
    return;
  std::vector<TokenMask> masks(inputs.size());
  for (size_t row = 0; row < inputs.size(); ++row)
    if (TokenFilter *filter = inputs[row].filter)
      masks[row] = filter->maskAfter(length(inputs[row].sequence), queued[row].token);
  if (!backEnd->giveMasks(masks)) {
    ++lateMasks;
    undoQueuedStep();
  }
}

bool Engine::tryJoining(const Step &step) {
  if (!heldPiece)
    return false;
  const std::optional<JointProgram> joint = joinPrograms(compiled, heldPiece->size(), step.size());
  if (joint) {
    backEnd->submitJoint(*joint, *heldPiece, step);
    heldPiece.reset();
  }
  return joint.has_value();
}

Step Engine::stepOf(std::span<const StepInput> inputs, bool withMasks) {
  StepBuilder builder;
  for (const StepInput &input : inputs) {
    const int firstRow = builder.step().size();
    addSegment(builder, input.sequence, input.tokens);
    if (!input.parents.empty())
      builder.branching(input.parents);
    if (builder.step().rows.back().bypassed && !takesTrees())
      fail("this plan verifies drafts only as a chain");
    if (isReported(input))
      builder.reporting(likeliest(input));
    for (int row = input.knownRows; input.filter && withMasks && row < std::ssize(input.tokens);
         ++row)
      builder.masking(row, input.filter->maskAfter(builder.step().rows[firstRow + row].position,
                                                   input.tokens[row]));
  }
  return builder.step();
}

void Engine::appendAll(std::span<const StepInput> inputs) {
  for (const StepInput &input : inputs) {
    begin(input.sequence, int(input.tokens.size()));
    append(input.sequence, input.tokens);
  }
}

std::vector<int> Engine::keepAgreedPaths(std::span<const StepInput> inputs,
                                         std::span<const int32_t> sampled, const Step &step) {
  std::vector<int> leaves;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const StepInput &input = inputs[index];
    const kernels::Segment &segment = step.segments[index];
    if (!step.rows[segment.firstRow + segment.rows - 1].bypassed)
      continue;
    const std::vector<int> path = agreedPath(input, sampled.subspan(segment.firstRow));
    rewind(input.sequence, segment.position + 1);
    for (const int row : std::span(path).subspan(1)) {
      // The filter has last read the tree's last path.
      if (input.filter)
        input.filter->maskAfter(length(input.sequence), input.tokens[row]);
      append(input.sequence, input.tokens.subspan(row, 1));
    }
    if (step.rows[segment.firstRow + path.back()].bypassed)
      leaves.push_back(segment.firstRow + path.back());
  }
  return leaves;
}

std::vector<int32_t> Engine::step(std::span<const StepInput> inputs, bool lookAhead,
                                  const std::function<void(Executor &)> &between) {
  const bool wasQueued = isQueued(inputs);
  const Step step = stepOf(inputs, /*withMasks=*/!wasQueued);
  const Program &decode = program(Mode::Decode, step.size());

  const bool isJoint = tryJoining(step);
  if (!wasQueued && !isJoint)
    executor().submit(decode, step);
  queued.clear();
  appendAll(inputs);
  if (between)
    between(*backEnd);

  lookAhead = lookAhead && !isJoint && prepareLookahead(inputs);
  if (lookAhead)
    backEnd->submitAdvanced(decode);
  std::vector<int32_t> sampled = backEnd->collect();
  takeLogprobs(inputs, sampled);
  if (const std::vector<int> leaves = keepAgreedPaths(inputs, sampled, step); !leaves.empty())
    backEnd->submit(program(Mode::Move, int(leaves.size()), Entry::Kind::Settle),
                    leavesOf(step, leaves));
  if (lookAhead) {
    for (size_t row = 0; row < inputs.size(); ++row) {
      begin(inputs[row].sequence, 1);
      queued.push_back({inputs[row].sequence, sampled[row]});
    }
    maskQueuedStep(inputs);
  }
  return sampled;
}

std::optional<RoundResult> Engine::round(std::span<const StepInput> inputs, DraftOrder order) {
  std::vector<int> drafted;
  for (const StepInput &input : inputs) {
    // The drafter's cache shares the model's pages, and its logits replace the model's.
    const int end = length(input.sequence) + int(input.tokens.size()) + order.depth + 1;
    if (end > context() || !reserve(input.sequence, end) ||
        (input.topLogprobs && !isReported(input)))
      return {};
    drafted.push_back(cursor(input.sequence).drafted);
  }
  const std::optional<Round> planned = planRound(compiled, stepOf(inputs, false), drafted, order);
  if (!planned)
    return {};

  const Step step = stepOf(inputs, true);
  const bool wasPrepared = executor().submitRound(*planned, step);
  appendAll(inputs);
  std::vector<int32_t> sampled = backEnd->collect();
  takeLogprobs(inputs, sampled);
  keepAgreedPaths(inputs, sampled, step);
  return RoundResult{std::move(sampled), &backEnd->roundReport(), wasPrepared};
}

} // namespace mlxcel::engine
