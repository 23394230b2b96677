#include "runtime/engine/drafting/NetworkDrafter.h"

#include <algorithm>
#include <climits>

namespace mlxcel::engine {
namespace {

int lastRowOf(const kernels::Segment &segment) { return segment.firstRow + segment.rows - 1; }

} // namespace

NetworkDrafter::NetworkDrafter(Engine &engine)
    : engine(engine), style(DraftStyle(engine.plan().properties.at(DraftStyleProperty))),
      backlog(engine, style),
      output(engine.plan().entry(Entry::Kind::Draft).port(Entry::Port::Role::DraftOutput)) {}

const Program &NetworkDrafter::submit(const Step &step) {
  const Program &program = engine.program(Mode::Decode, step.size(), Entry::Kind::Draft);
  engine.executor().submit(program, step);
  return program;
}

/// A segment for each guess, whose last row gives its first draft. A Chained drafter catches up in
/// the same step, on as many rows as the last round can have left.
Step NetworkDrafter::firstLinks(std::span<const Guess> guesses) {
  const int share = engine.plan().mostRows(Entry::Kind::Draft, Mode::Decode) / int(guesses.size());
  const int mostRows = style == DraftStyle::Chained ? std::min(share, kernels::MaxDrafts + 1) : 1;
  for (const Guess &guess : guesses)
    backlog.leave(guess.request.context.sequence, mostRows);

  StepBuilder builder;
  for (const Guess &guess : guesses) {
    const Sequence sequence = guess.request.context.sequence;
    const int rows = backlog.rowsOf(sequence);
    const std::vector<int32_t> tokens = backlog.take(sequence, rows, builder.step().size());
    if (style == DraftStyle::Chained) {
      const int first = engine.cursor(sequence).drafted;
      engine.setDrafted(sequence, first + rows);
      builder.add({sequence, first}, tokens);
    } else {
      builder.add({sequence, engine.length(sequence)}, tokens).seeingUpTo(engine.length(sequence));
    }
  }
  return builder.step();
}

/// A row for each guess that wants more. The others leave `guesses`.
Step NetworkDrafter::nextLinks(const Step &last, std::vector<Guess> &guesses) {
  StepBuilder builder;
  std::vector<Guess> unfinished;
  for (size_t index = 0; index < guesses.size(); ++index) {
    const auto &[request, drafts] = guesses[index];
    if (std::ssize(*drafts) == request.count || drafts->back() == kernels::InvalidToken)
      continue;
    backlog.feed(output, lastRowOf(last.segments[index]), 1, builder.step().size());
    const Sequence sequence = request.context.sequence;
    if (style == DraftStyle::Chained)
      builder.add({sequence, engine.cursor(sequence).drafted + int(drafts->size()) - 1},
                  drafts->back());
    else
      builder.add({sequence, engine.length(sequence)}, drafts->back())
          .seeingUpTo(engine.length(sequence));
    unfinished.push_back(guesses[index]);
  }
  guesses = std::move(unfinished);
  return builder.step();
}

void NetworkDrafter::chain(std::vector<Guess> guesses) {
  for (Step step = firstLinks(guesses); !guesses.empty(); step = nextLinks(step, guesses)) {
    const Program &program = submit(step);
    // The device moves lone rows on by itself, so each further link is queued before the last ends.
    int links = style == DraftStyle::Chained && step.size() == std::ssize(guesses) ? INT_MAX : 1;
    for (const auto &[request, drafts] : guesses)
      links = std::min(links, request.count - int(drafts->size()));
    while (links-- > 0) {
      if (links > 0) {
        backlog.feed(output, 0, step.size(), 0);
        engine.executor().submitAdvanced(program);
      }
      const std::vector<int32_t> sampled = engine.executor().collect();
      for (size_t index = 0; index < guesses.size(); ++index)
        guesses[index].drafts->push_back(sampled[lastRowOf(step.segments[index])]);
    }
  }
}

void NetworkDrafter::block(std::span<const Guess> guesses) {
  StepBuilder builder;
  for (const Guess &guess : guesses) {
    const auto &[context, count] = guess.request;
    backlog.catchUp(context.sequence);
    std::vector<int32_t> tokens(count + 1, int32_t(engine.plan().properties.at(DraftMaskProperty)));
    tokens.front() = context.tokens.back();
    const int first = engine.cursor(context.sequence).drafted;
    builder.add({context.sequence, first}, tokens).seeingUpTo(first + count + 1);
  }
  submit(builder.step());
  const std::vector<int32_t> sampled = engine.executor().collect();
  for (size_t index = 0; index < guesses.size(); ++index) {
    const kernels::Segment &segment = builder.step().segments[index];
    guesses[index].drafts->assign(sampled.begin() + segment.firstRow + 1,
                                  sampled.begin() + segment.firstRow + segment.rows);
  }
}

std::vector<Drafts> NetworkDrafter::propose(std::span<const DraftRequest> requests) {
  std::vector<Drafts> drafts(requests.size());
  std::vector<Guess> guesses;
  for (size_t index = 0; index < requests.size(); ++index) {
    const auto &[context, count] = requests[index];
    // A chain starts from the hidden state of the last row.
    if (style != DraftStyle::Block && backlog.rowsOf(context.sequence) == 0)
      continue;
    // Its cache shares the model's pages, and is never ahead of them by more than the drafts.
    engine.require(context.sequence, engine.length(context.sequence) + count + 1);
    guesses.push_back({requests[index], &drafts[index]});
  }
  if (!guesses.empty())
    style == DraftStyle::Block ? block(guesses) : chain(std::move(guesses));
  return drafts;
}

} // namespace mlxcel::engine
