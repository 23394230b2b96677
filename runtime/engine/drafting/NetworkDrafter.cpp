#include "runtime/engine/drafting/NetworkDrafter.h"

#include "runtime/engine/drafting/PromptLookup.h"

#include <algorithm>

namespace mlxcel::engine {
namespace {

using kernels::Proposal;

int lastRowOf(const kernels::Segment &segment) { return segment.firstRow + segment.rows - 1; }

} // namespace

NetworkDrafter::NetworkDrafter(Engine &engine)
    : engine(engine), style(DraftStyle(engine.plan().properties.at(DraftStyleProperty))),
      backlog(engine, style),
      outputBuffer(engine.plan().entry(Entry::Kind::Draft).port(Entry::Port::Role::DraftOutput)),
      proposalsBuffer(
          engine.plan().entry(Entry::Kind::Draft).port(Entry::Port::Role::DraftProposals)) {
  const Plan &plan = engine.plan();
  if (plan.find(Entry::Kind::CutDraft, Mode::Decode) && plan.properties.contains(DraftCutProperty))
    head.emplace(plan.properties.at(DraftCutProperty));
}

int NetworkDrafter::mostDepth() const {
  const auto limit = engine.plan().properties.find(DraftLimitProperty);
  return limit == engine.plan().properties.end()
             ? kernels::MaxDrafts
             : int(std::min<int64_t>(limit->second, kernels::MaxDrafts));
}

Entry::Kind NetworkDrafter::entryFor(std::span<const DraftRequest> requests) {
  return head && head->takesCut(requests) ? Entry::Kind::CutDraft : Entry::Kind::Draft;
}

/// Of the row that gives this draft, counted from 1.
kernels::Draw NetworkDrafter::drawOf(Sequence sequence, int draft) const {
  return {engine.length(sequence) + draft - 1, engine.length(sequence)};
}

/// Gives each row's.
Proposals NetworkDrafter::run(Entry::Kind entry, const Step &step) {
  Executor &executor = engine.executor();
  executor.submit(engine.program(Mode::Decode, step.size(), entry), step);
  Proposals proposals;
  const std::vector<int> tokens = executor.collect();
  std::ranges::transform(tokens, std::back_inserter(proposals), onlyProposal);
  if (proposalsBuffer >= 0)
    executor.read({proposalsBuffer}, std::as_writable_bytes(std::span(proposals)));
  return proposals;
}

/// A segment for each guess, whose last row gives its first draft. A Chained drafter catches up in
/// the same step, on as many rows as the last round can have left.
Step NetworkDrafter::firstLinks(std::span<const Pending> pending) {
  const Plan &plan = engine.plan();
  const int share = plan.mostRows(Entry::Kind::Draft, Mode::Decode) / int(pending.size());
  const int mostRows =
      style == DraftStyle::Chained ? std::min(share, plan.contract.sequenceRows) : 1;
  for (const Pending &guess : pending)
    backlog.leave(guess.request.context.sequence, mostRows);

  StepBuilder builder;
  for (const Pending &guess : pending) {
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
    builder.foreseeing(drawOf(sequence, 2 - rows));
  }
  return builder.step();
}

/// A row for each guess that wants more. The others leave `pending`.
Step NetworkDrafter::nextLinks(const Step &last, std::vector<Pending> &pending) {
  StepBuilder builder;
  std::vector<Pending> unfinished;
  for (size_t index = 0; index < pending.size(); ++index) {
    const auto &[request, proposals] = pending[index];
    const int made = int(proposals->size()), token = int(proposals->back().tokens[0]);
    if (made == request.depth || token == kernels::InvalidToken)
      continue;
    backlog.feed(outputBuffer, lastRowOf(last.segments[index]), 1, builder.step().size());
    const Sequence sequence = request.context.sequence;
    if (style == DraftStyle::Chained)
      builder.add({sequence, engine.cursor(sequence).drafted + made - 1}, token);
    else
      builder.add({sequence, engine.length(sequence)}, token).seeingUpTo(engine.length(sequence));
    builder.foreseeing(drawOf(sequence, made + 1));
    unfinished.push_back(pending[index]);
  }
  pending = std::move(unfinished);
  return builder.step();
}

void NetworkDrafter::chain(Entry::Kind entry, std::vector<Pending> pending) {
  for (Step step = firstLinks(pending); !pending.empty(); step = nextLinks(step, pending)) {
    const Proposals made = run(entry, step);
    for (size_t index = 0; index < pending.size(); ++index)
      pending[index].proposals->push_back(made[lastRowOf(step.segments[index])]);
  }
}

void NetworkDrafter::block(std::span<const Pending> pending) {
  StepBuilder builder;
  for (const Pending &guess : pending) {
    const Sequence sequence = guess.request.context.sequence;
    backlog.catchUp(sequence);
    std::vector<int32_t> tokens(guess.request.depth + 1,
                                int32_t(engine.plan().properties.at(DraftMaskProperty)));
    tokens.front() = guess.request.context.tokens.back();
    const int first = engine.cursor(sequence).drafted;
    builder.add({sequence, first}, tokens)
        .seeingUpTo(first + int(tokens.size()))
        .foreseeing(drawOf(sequence, 0));
  }
  const Proposals made = run(Entry::Kind::Draft, builder.step());
  for (size_t index = 0; index < pending.size(); ++index) {
    const kernels::Segment &segment = builder.step().segments[index];
    pending[index].proposals->assign(made.begin() + segment.firstRow + 1,
                                     made.begin() + segment.firstRow + segment.rows);
  }
}

std::vector<Guess> NetworkDrafter::propose(std::span<const DraftRequest> requests) {
  std::vector<Pending> pending;
  for (const DraftRequest &request : requests) {
    const Sequence sequence = request.context.sequence;
    // A chain starts from the hidden state of the last row.
    if (request.depth == 0 || !backlog.ahead(sequence).empty() ||
        (style != DraftStyle::Block && backlog.rowsOf(sequence) == 0))
      continue;
    // Its cache shares the model's pages, and is never ahead of them by more than the drafts.
    engine.require(sequence, engine.length(sequence) + request.depth + 1);
    pending.push_back({request, &backlog.ahead(sequence)});
  }
  if (!pending.empty())
    style == DraftStyle::Block ? block(pending) : chain(entryFor(requests), std::move(pending));

  using enum Guess::Branches;
  std::vector<Guess> guesses;
  for (const auto &[context, depth, mayBranch] : requests) {
    guesses.push_back(Guess::of(backlog.ahead(context.sequence), !mayBranch ? None
                                                                 : style == DraftStyle::Block
                                                                     ? Lattice
                                                                     : Leaves));
    if (head && !guesses.back().nodes.empty())
      head->noteGuess(context, guesses.back().nodes.front().token);
    if (mayBranch)
      addCopy(context.tokens, kernels::MaxDrafts, guesses.back());
  }
  return guesses;
}

std::optional<DraftOrder> NetworkDrafter::orderAhead(std::span<const DraftRequest> requests) {
  const Plan &plan = engine.plan();
  int depth = std::ranges::max(requests, {}, &DraftRequest::depth).depth;
  if (style == DraftStyle::Block)
    depth =
        std::min(depth, plan.mostRows(Entry::Kind::Draft, Mode::Decode) / int(requests.size()) - 1);
  if (depth < 1 || !plan.find(Entry::Kind::Steer, Mode::Move))
    return {};
  for (const DraftRequest &request : requests)
    backlog.catchUp(request.context.sequence);
  return DraftOrder{depth, entryFor(requests), requests.front().mayBranch};
}

void NetworkDrafter::takeAhead(const DraftContext &context, int rows,
                               std::span<const Proposal> proposals) {
  backlog.dropLastStep();
  if (style != DraftStyle::Borrowed)
    engine.setDrafted(context.sequence, engine.cursor(context.sequence).drafted + rows);
  backlog.ahead(context.sequence).assign(proposals.begin(), proposals.end());
}

} // namespace mlxcel::engine
