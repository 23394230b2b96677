#include "runtime/engine/Decoder.h"

#include <algorithm>

namespace mlxcel::engine {
namespace {

DraftContext contextOf(const Generation &generation) {
  return {*generation.sequence(), generation.tokens()};
}

} // namespace

Decoder::Decoder(Engine &engine, const SchedulerOptions &options)
    : engine(engine),
      drafter(options.mostDrafts > 0 && engine.mostRows(Mode::Decode) > 1 ? options.drafter
                                                                          : nullptr),
      follower(drafter ? drafter->follower() : nullptr),
      mostDrafts(std::min(
          {options.mostDrafts, kernels::MaxDrafts, engine.plan().contract.sequenceRows - 1})),
      policy(engine.mostRows(Mode::Decode), options.adaptiveDrafts) {}

void Decoder::begin(const Generation &generation) { policy.wake(*generation.sequence()); }

void Decoder::suspend(const Generation &generation) {
  if (follower)
    follower->catchUp(*generation.sequence());
}

void Decoder::release(const Generation &generation) {
  if (follower)
    follower->forget(*generation.sequence());
}

void Decoder::follow(const Generation &generation, const PrefillPiece &piece) {
  if (follower)
    follower->followPiece({*generation.sequence(), generation.tokens().first(piece.end() + 1)},
                          int(piece.tokens.size()));
}

std::span<const int32_t> Decoder::unread(const Generation &generation) const {
  return generation.tokens().subspan(engine.length(*generation.sequence()));
}

bool Decoder::mayDraft(std::span<Generation *const> batch) const {
  return drafter && (batch.size() == 1 || drafter->takesBatches()) &&
         std::ssize(batch) < mostRows() &&
         std::ranges::all_of(
             batch, [&](const Generation *own) { return unread(*own).size() == 1; });
}

void Decoder::step(std::span<Generation *const> batch, bool isSteady) {
  if (isSteady && mayDraft(batch))
    return stepDrafting(batch);

  for (std::span left = batch; !left.empty();) {
    size_t count = 0;
    for (int spare = mostRows(); count < left.size(); ++count)
      if (spare -= int(unread(*left[count]).size()); spare < 0)
        break;
    stepTogether(left.first(count), isSteady && count == batch.size());
    left = left.subspan(count);
  }
}

bool Decoder::canJoin(const HeldPiece &held, std::span<Generation *const> batch) const {
  size_t rows = 0;
  for (const Generation *generation : batch)
    rows += unread(*generation).size();
  return engine.canJoin(int(held.piece.tokens.size()), int(rows));
}

void Decoder::stepWith(const HeldPiece &held, std::span<Generation *const> batch) {
  stepTogether(batch, false, {}, &held);
}

/// Does for a tail's rows before the last what is done for a piece.
void Decoder::takeTail(Generation &generation, int firstRow, int knownRows) {
  for (int row = 0; row < knownRows; ++row)
    if (const int position = generation.tailStart() + row; generation.scores(position))
      generation.scorePrompt(position, engine.logits(firstRow + row));
  if (follower) {
    follower->followRows(contextOf(generation), firstRow, knownRows);
    // Others may soon share its pages.
    follower->catchUp(*generation.sequence());
  }
  if (!generation.isDone())
    generation.finishPrefill();
}

/// Takes the token after its newest, and one more for each draft that the model agrees with.
int Decoder::takeReply(Generation &generation, int firstRow, std::span<const int32_t> drafts,
                       std::span<const int32_t> sampled) {
  const size_t before = generation.tokens().size();
  int accepted = 0;
  for (int row = 0; row == accepted && !generation.isDone(); ++row) {
    const int32_t token = sampled[firstRow + row];
    generation.accept(token, engine.logprobs(firstRow + row));
    accepted += row < std::ssize(drafts) && token == drafts[row];
  }
  if (!drafts.empty())
    engine.rewind(*generation.sequence(), int(generation.tokens().size()) - 1);
  if (follower)
    follower->followRows(contextOf(generation), firstRow, int(generation.tokens().size() - before));
  return accepted;
}

/// The next turn of a chat reuses a reply's pages, and with them the drafter's cache.
void Decoder::catchUpWhereDue(std::span<Generation *const> batch) {
  for (const Generation *generation : batch)
    if (generation->isDone() && !generation->hasFailed())
      follower->catchUp(*generation->sequence());
  if (!follower->hasRoom(mostRows()))
    follower->makeRoom();
}

std::vector<int> Decoder::stepTogether(std::span<Generation *const> batch, bool mayLookAhead,
                                       std::span<const Drafts> drafts, const HeldPiece *held) {
  const auto draftsOf = [&](size_t index) {
    return drafts.empty() ? std::span<const int32_t>() : drafts[index];
  };
  std::vector<std::vector<int32_t>> rows(batch.size());
  std::vector<StepInput> inputs;
  int rowCount = 0;
  for (size_t index = 0; index < batch.size(); ++index) {
    const std::span known = unread(*batch[index]);
    rows[index].assign(known.begin(), known.end());
    std::ranges::copy(draftsOf(index), std::back_inserter(rows[index]));
    inputs.push_back(batch[index]->input(rows[index], int(known.size()) - 1));
    rowCount += int(rows[index].size());
    mayLookAhead = mayLookAhead && batch[index]->tokensLeft() > 1;
  }

  // A held piece's hidden states come before the step's.
  const int pieceRows = held ? int(held->piece.tokens.size()) : 0;
  const std::vector<int32_t> sampled =
      engine.step(inputs, mayLookAhead && (!follower || follower->hasRoom(rowCount + mostRows())),
                  [&](Executor &executor) {
                    if (follower)
                      follower->keepStep(executor, pieceRows, rowCount);
                  });
  if (held)
    follow(*held->generation, held->piece);

  std::vector<int> accepted;
  for (int row = 0; const StepInput &input : inputs) {
    Generation &generation = *batch[accepted.size()];
    if (input.knownRows)
      takeTail(generation, row, input.knownRows);
    accepted.push_back(
        takeReply(generation, row + input.knownRows, draftsOf(accepted.size()), sampled));
    row += int(input.tokens.size());
  }
  if (follower)
    catchUpWhereDue(batch);
  return accepted;
}

/// Leaves in each share how many drafts it really has.
std::vector<Drafts> Decoder::propose(std::span<Generation *const> batch, std::span<Share> shares) {
  std::vector<DraftRequest> requests;
  for (size_t index = 0; index < batch.size(); ++index)
    if (shares[index].drafts > 0)
      requests.push_back({contextOf(*batch[index]), shares[index].drafts});
  std::vector<Drafts> proposed = drafter->propose(requests), drafts(batch.size());
  for (size_t index = 0, next = 0; index < batch.size(); ++index) {
    if (shares[index].drafts == 0)
      continue;
    Drafts &own = drafts[index] = std::move(proposed[next++]);
    own.erase(
        std::ranges::find_if(own, [&](int32_t id) { return id < 0 || id >= engine.vocabulary(); }),
        own.end());
    shares[index].drafts = int(own.size());
  }
  return drafts;
}

void Decoder::stepDrafting(std::span<Generation *const> batch) {
  std::vector<Share> shares;
  for (const Generation *generation : batch) {
    const int most = std::min(mostDrafts, generation->tokensLeft() - 1);
    shares.push_back({*generation->sequence(),
                      most > 0 ? drafter->outlook(contextOf(*generation)) : Outlook::None, most});
  }
  const bool timesPlainStep = policy.choose(shares);
  const auto hasDrafts = [&] { return std::ranges::any_of(shares, &Share::drafts); };
  const bool wantsDrafts = hasDrafts();

  // A first step may still wait for the prefill.
  const bool isTimed = std::ranges::all_of(batch, &Generation::hasReplied);
  const Stopwatch clock;
  // A step that is already queued is taken, and the round comes after it.
  if (wantsDrafts && !engine.hasQueuedStep())
    if (const std::vector<Drafts> drafts = propose(batch, shares); hasDrafts()) {
      const std::vector<int> accepted = stepTogether(batch, false, drafts);
      const double seconds = clock.seconds();
      for (size_t index = 0; index < batch.size(); ++index) {
        shares[index].accepted = accepted[index];
        batch[index]->countRound(shares[index].drafts, accepted[index], seconds);
      }
      if (isTimed && std::ranges::none_of(batch, &Generation::isDone))
        policy.recordRound(shares, seconds);
      return;
    }

  stepTogether(batch, !wantsDrafts && !timesPlainStep);
  if (isTimed && !wantsDrafts)
    policy.recordPlainStep(int(batch.size()), clock.seconds());
}

} // namespace mlxcel::engine
