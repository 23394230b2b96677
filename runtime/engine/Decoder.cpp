#include "runtime/engine/Decoder.h"

#include <algorithm>

namespace mlxcel::engine {

Decoder::Decoder(Engine &engine, const SchedulerOptions &options)
    : engine(engine), drafter(options.drafter),
      policy(std::min({options.mostDrafts, kernels::MaxDrafts, engine.mostRows(Mode::Decode) - 1,
                       engine.plan().contract.sequenceRows - 1}),
             options.adaptiveDrafts) {
  if (options.mostDrafts < 1 || engine.mostRows(Mode::Decode) < 2)
    drafter = nullptr;
}

void Decoder::restart() {
  freshRows = 0;
  policy.wake();
}

void Decoder::follow(const Generation &generation, const PrefillPiece &piece) {
  if (drafter)
    drafter->follow({*generation.sequence(), generation.tokens().first(piece.end() + 1),
                     int(piece.tokens.size())});
}

std::span<const int32_t> Decoder::unread(const Generation &generation) const {
  return generation.tokens().subspan(engine.length(*generation.sequence()));
}

void Decoder::step(std::span<Generation *const> batch, bool isSteady) {
  // A batch already shares each read of the weights, which is all that drafting gains.
  const bool mayDraft = drafter && isSteady && batch.size() == 1;
  if (mayDraft && unread(*batch[0]).size() == 1)
    return stepAlone(*batch[0]);

  for (std::span left = batch; !left.empty();) {
    size_t count = 0;
    for (int spare = engine.mostRows(Mode::Decode); count < left.size(); ++count)
      if (spare -= int(unread(*left[count]).size()); spare < 0)
        break;
    stepTogether(left.first(count), isSteady && count == batch.size());
    left = left.subspan(count);
  }
  if (!mayDraft)
    freshRows = 0;
}

bool Decoder::canJoin(const HeldPiece &held, std::span<Generation *const> batch) const {
  size_t rows = 0;
  for (const Generation *generation : batch)
    rows += unread(*generation).size();
  return engine.canJoin(int(held.piece.tokens.size()), int(rows));
}

void Decoder::stepWith(const HeldPiece &held, std::span<Generation *const> batch) {
  stepTogether(batch, false, &held);
  if (batch.size() > 1)
    freshRows = 0;
}

/// Does for a tail's rows before the last what is done for a piece.
void Decoder::takeTail(Generation &generation, int firstRow, int knownRows, int pieceRows) {
  for (int row = 0; row < knownRows; ++row)
    if (const int position = generation.tailStart() + row; generation.scores(position))
      generation.scorePrompt(position, engine.logits(firstRow + row));
  if (drafter)
    drafter->follow({*generation.sequence(), generation.tokens(), knownRows, pieceRows + firstRow});
  if (!generation.isDone())
    generation.finishPrefill();
}

void Decoder::stepTogether(std::span<Generation *const> batch, bool mayLookAhead,
                           const HeldPiece *held) {
  std::vector<StepInput> inputs;
  for (Generation *generation : batch) {
    const std::span rows = unread(*generation);
    inputs.push_back(generation->input(rows, int(rows.size()) - 1));
    mayLookAhead = mayLookAhead && generation->tokensLeft() > 1;
  }
  const std::vector<int32_t> sampled = engine.step(inputs, mayLookAhead);
  // The piece's hidden states come before the step's.
  const int pieceRows = held ? int(held->piece.tokens.size()) : 0;
  if (held)
    follow(*held->generation, held->piece);
  for (int row = 0, index = 0; Generation *generation : batch) {
    if (const int knownRows = inputs[index++].knownRows) {
      takeTail(*generation, row, knownRows, pieceRows);
      row += knownRows;
    }
    if (!generation->isDone())
      generation->accept(sampled[row], engine.logprobs(row));
    ++row;
  }
  freshRows = engine.hasQueuedStep() ? 0 : 1;
  firstFreshRow = pieceRows + int(sampled.size()) - 1;
}

void Decoder::stepAlone(Generation &generation) {
  const DraftContext context{*generation.sequence(), generation.tokens(), freshRows, firstFreshRow};
  const Outlook outlook = generation.tokensLeft() > 1 ? drafter->outlook(context) : Outlook::None;
  const DraftPolicy::Choice choice = policy.choose(outlook);
  if (choice.timesPlainStep && freshRows) {
    drafter->follow(context);
    engine.executor().finish();
  }

  // The first step may still wait for the prefill.
  const bool isTimed = generation.hasReplied();
  const Stopwatch clock;
  // A step that is already queued is taken, and the round comes after it.
  if (choice.drafts && !engine.hasQueuedStep()) {
    std::vector<int32_t> drafts =
        drafter->propose(context, std::min(choice.drafts, generation.tokensLeft() - 1));
    drafts.erase(std::ranges::find_if(
                     drafts, [&](int32_t id) { return id < 0 || id >= engine.vocabulary(); }),
                 drafts.end());
    if (!drafts.empty()) {
      const int accepted = verify(generation, drafts);
      if (isTimed && !generation.isDone())
        policy.recordRound(outlook, int(drafts.size()), accepted, clock.seconds());
      return;
    }
  }

  Generation *const alone = &generation;
  stepTogether({&alone, 1}, !choice.drafts && !choice.timesPlainStep);
  if (isTimed && !choice.drafts)
    policy.recordPlainStep(clock.seconds());
}

/// Runs the newest token and the drafts at once, and keeps them as far as the model agrees.
int Decoder::verify(Generation &generation, std::span<const int32_t> drafts) {
  std::vector<int32_t> rows{generation.tokens().back()};
  rows.insert(rows.end(), drafts.begin(), drafts.end());
  const StepInput input = generation.input(rows);
  const std::vector<int32_t> sampled = engine.step({&input, 1});

  int accepted = 0;
  firstFreshRow = 0;
  for (freshRows = 0; freshRows == accepted && !generation.isDone(); ++freshRows) {
    generation.accept(sampled[freshRows], engine.logprobs(freshRows));
    accepted += freshRows < int(drafts.size()) && sampled[freshRows] == drafts[freshRows];
  }
  engine.rewind(input.sequence, int(generation.tokens().size()) - 1);
  generation.countDrafts(int(drafts.size()), accepted);
  return accepted;
}

} // namespace mlxcel::engine
