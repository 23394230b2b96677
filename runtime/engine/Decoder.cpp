#include "runtime/engine/Decoder.h"

#include <algorithm>
#include <numeric>

namespace mlxcel::engine {
namespace {

DraftContext contextOf(const Generation &generation) {
  return {*generation.sequence(), generation.tokens(), &generation.request};
}

DraftPolicy::Limits limitsOf(const Engine &engine, const SchedulerOptions &options,
                             bool makesTrees) {
  const int drafts = std::min(options.mostDrafts, engine.plan().contract.sequenceRows - 1);
  return {.stepRows = engine.mostRows(Mode::Decode),
          .drafts = drafts,
          .depth = std::min(drafts, options.drafter ? options.drafter->mostDepth() : 0),
          .vocabulary = engine.vocabulary(),
          .adapts = options.adaptiveDrafts,
          .branches = makesTrees};
}

/// How many of the tokens that were made had been drafted.
int acceptedOf(const DraftRows &drafts, std::span<const int32_t> made) {
  size_t accepted = 0;
  for (int row = 1, last = 0; row < std::ssize(drafts.tokens) && accepted < made.size(); ++row)
    if (drafts.parents[row] == last && drafts.tokens[row] == made[accepted]) {
      last = row;
      ++accepted;
    }
  return int(accepted);
}

} // namespace

Decoder::Decoder(Engine &engine, const SchedulerOptions &options)
    : engine(engine),
      drafter(options.mostDrafts > 0 && engine.mostRows(Mode::Decode) > 1 ? options.drafter
                                                                          : nullptr),
      follower(drafter ? drafter->follower() : nullptr),
      makesTrees(options.draftTrees && drafter && drafter->branches() && engine.takesTrees()),
      policy(limitsOf(engine, options, makesTrees)) {}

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
    stepTogether(left.first(count), {.mayLookAhead = isSteady && count == batch.size()});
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
  stepTogether(batch, {.held = &held});
}

/// Does for a tail's rows before the last what is done for a piece.
void Decoder::takeTail(Generation &generation, int firstRow, int knownRows) {
  for (int row = 0; row < knownRows; ++row)
    if (const int position = generation.tailStart() + row; generation.scores(position))
      generation.scorePrompt(position, engine.logits(firstRow + row));
  if (follower) {
    std::vector<int> rows(knownRows);
    std::iota(rows.begin(), rows.end(), firstRow);
    follower->followRows(contextOf(generation), rows);
    // Others may soon share its pages.
    follower->catchUp(*generation.sequence());
  }
  if (!generation.isDone())
    generation.finishPrefill();
}

/// Takes the token after its newest, and one more for each draft that the model agrees with. Gives
/// the step's rows that these came from.
std::vector<int> Decoder::takeReply(Generation &generation, const StepInput &input, int firstRow,
                                    std::span<const int32_t> sampled) {
  const size_t before = generation.tokens().size();
  std::vector<int> rows = agreedPath(input, sampled.subspan(firstRow));
  for (int &row : rows)
    if (row += firstRow; !generation.isDone())
      generation.accept(sampled[row], engine.logprobs(row));
  if (input.parents.size() > 1)
    engine.rewind(*generation.sequence(), int(generation.tokens().size()) - 1);
  rows.resize(generation.tokens().size() - before);
  return rows;
}

/// The next turn of a chat reuses a reply's pages, and with them the drafter's cache.
void Decoder::catchUpWhereDue(std::span<Generation *const> batch) {
  for (const Generation *generation : batch)
    if (generation->isDone() && !generation->hasFailed())
      follower->catchUp(*generation->sequence());
  if (!follower->hasRoom(mostRows()))
    follower->makeRoom();
}

std::optional<RoundResult> Decoder::stepTogether(std::span<Generation *const> batch,
                                                 const Extras &extras) {
  std::vector<std::vector<int32_t>> unreadTokens; // Taking a token may move a generation's own.
  unreadTokens.reserve(batch.size());
  std::vector<StepInput> inputs;
  int rowCount = 0;
  bool mayLookAhead = extras.mayLookAhead;
  for (Generation *generation : batch) {
    if (extras.drafts.empty()) {
      const auto &own =
          unreadTokens.emplace_back(unread(*generation).begin(), unread(*generation).end());
      inputs.push_back(generation->input(own, int(own.size()) - 1));
    } else {
      const DraftRows &own = extras.drafts[inputs.size()];
      inputs.push_back(generation->input(own.tokens, 0, own.parents));
    }
    rowCount += int(inputs.back().tokens.size());
    mayLookAhead = mayLookAhead && generation->tokensLeft() > 1;
  }

  // A held piece's hidden states come before the step's.
  const int pieceRows = extras.held ? int(extras.held->piece.tokens.size()) : 0;
  std::optional<RoundResult> round =
      extras.ahead ? engine.round(inputs, *extras.ahead) : std::nullopt;
  const std::vector<int32_t> sampled =
      round ? round->sampled
            : engine.step(inputs,
                          mayLookAhead && (!follower || follower->hasRoom(rowCount + mostRows())),
                          [&](Executor &executor) {
                            if (follower)
                              follower->keepStep(executor, pieceRows, rowCount);
                          });
  if (extras.held)
    follow(*extras.held->generation, extras.held->piece);

  for (int index = 0, row = 0; index < std::ssize(batch);
       row += int(inputs[index++].tokens.size())) {
    Generation &generation = *batch[index];
    if (inputs[index].knownRows)
      takeTail(generation, row, inputs[index].knownRows);
    const std::vector<int> standing = takeReply(generation, inputs[index], row, sampled);
    if (round)
      drafter->takeAhead(contextOf(generation), int(standing.size()),
                         std::span(round->report->proposals[index]).first(extras.ahead->depth));
    else if (follower)
      follower->followRows(contextOf(generation), standing);
  }
  if (follower)
    catchUpWhereDue(batch);
  return round;
}

bool Decoder::verifyDrafts(std::span<Generation *const> batch, std::span<Share> shares) {
  const Stopwatch clock;
  // A first step may still wait for the prefill.
  bool isTimed = std::ranges::all_of(batch, &Generation::hasReplied);
  std::vector<DraftRequest> now, next;
  for (const Share &share : shares) {
    next.push_back({contextOf(*batch[next.size()]), share.depth, makesTrees});
    now.push_back({next.back().context, std::min(share.depth, share.room), makesTrees});
  }
  const std::vector<Guess> guesses = drafter->propose(now);
  RoundTimes times{.drafting = clock.seconds(),
                   .depth = std::ranges::max(now, {}, &DraftRequest::depth).depth};

  const std::vector<DraftTree> trees = policy.chooseDrafts(shares, guesses);
  if (std::ranges::none_of(shares, &Share::drafts))
    return false;
  std::vector<DraftRows> drafts;
  std::vector<size_t> lengths;
  for (size_t index = 0; index < batch.size(); ++index) {
    drafts.push_back(trees[index].rows(batch[index]->tokens().back(), shares[index].drafts));
    lengths.push_back(batch[index]->tokens().size());
  }
  const Extras extras{.drafts = drafts, .ahead = drafter->orderAhead(next)};
  const std::optional<RoundResult> round = stepTogether(batch, extras);

  const double seconds = clock.seconds();
  times.verifying = seconds - times.drafting;
  if (round) {
    times.drafting = double(round->report->draftingNanoseconds) * 1e-9;
    times.verifying -= times.drafting;
    times.depth = extras.ahead->depth;
    isTimed = isTimed && round->wasPrepared;
  }
  for (size_t index = 0; index < batch.size(); ++index) {
    const std::span made = batch[index]->tokens().subspan(lengths[index]);
    shares[index].accepted = acceptedOf(drafts[index], made);
    batch[index]->countRound(shares[index].drafts, shares[index].accepted, seconds);
    policy.learn(shares[index], guesses[index], made);
  }
  if (isTimed && std::ranges::none_of(batch, &Generation::isDone))
    policy.recordRound(shares, times);
  return true;
}

void Decoder::stepDrafting(std::span<Generation *const> batch) {
  std::vector<Share> shares;
  for (const Generation *generation : batch) {
    const int room = generation->tokensLeft() - 1;
    shares.push_back({*generation->sequence(),
                      room > 0 ? drafter->outlook(contextOf(*generation)) : Outlook::None, room});
  }
  const bool timesPlainStep = policy.chooseDepths(shares);
  const bool wantsDrafts = std::ranges::any_of(shares, &Share::depth);
  // A step that is already queued is taken, and the round comes after it.
  if (wantsDrafts && !engine.hasQueuedStep() && verifyDrafts(batch, shares))
    return;

  const bool isTimed = !wantsDrafts && std::ranges::all_of(batch, &Generation::hasReplied);
  const Stopwatch clock;
  stepTogether(batch, {.mayLookAhead = !wantsDrafts && !timesPlainStep});
  if (isTimed)
    policy.recordPlainStep(int(batch.size()), clock.seconds());
}

} // namespace mlxcel::engine
