#include "runtime/engine/Batch.h"

#include <algorithm>
#include <climits>

namespace mlxcel::engine {
namespace {

/// Equal shares among dozens of prompts would all but stop a long one. So the oldest gets about
/// what it would among this many.
constexpr int MostRivals = 4;
/// From this many slots on, one can be kept for a newcomer at little cost.
constexpr int SlotsWithASpare = 16;

} // namespace

Batch::Batch(Engine &engine, const SchedulerOptions &options)
    : engine(engine), prefixes(engine, options.prefixes), decoder(engine, options),
      order(engine.slots()), rowsAhead(2 + (options.drafter ? options.mostDrafts : 0)),
      isSuspended(engine.slots()) {}

int Batch::prefillLeft(const Generation &generation) const {
  return generation.prefillPlan.length() - engine.length(*generation.sequence());
}

bool Batch::isActive(const Generation &generation) const {
  return !generation.isDone() && !isSuspended[*generation.sequence()];
}

/// For the whole prompt at once, so that no two half-read prompts wait for each other's pages.
bool Batch::reserve(const Generation &generation, int spare) {
  const Sequence sequence = *generation.sequence();
  const int length = std::max(engine.length(sequence), generation.prefillPlan.length());
  return engine.reserve(sequence, std::min(length + rowsAhead, engine.context()), spare);
}

/// The younger give way to the older, so the oldest always moves on.
void Batch::findPages(Generations::iterator generation) {
  const Sequence sequence = *generation->sequence();
  const auto active = [&](const Generation &other) { return isActive(other); };
  const auto older = int(std::distance(running.begin(), generation));
  // With no page to spare for each of the others, it would soon be suspended again.
  while (!reserve(*generation, isSuspended[sequence] ? older : 0)) {
    const auto youngest =
        std::find_if(running.rbegin(), std::reverse_iterator(std::next(generation)), active);
    const Sequence victim = *youngest->sequence();
    if (victim == sequence && older == 0)
      return generation->end(FinishReason::Error, OutOfPages(engine.length(sequence)).what());
    decoder.suspend(*youngest);
    engine.suspend(victim);
    isSuspended[victim] = true;
    if (victim == sequence)
      return;
  }
  if (isSuspended[sequence]) {
    isSuspended[sequence] = false;
    order.join(sequence);
    decoder.begin(*generation);
  }
}

bool Batch::awaitsPrefill(const Generation &follower) const {
  return std::ranges::any_of(running, [&](const Generation &leader) {
    return !leader.isDone() && prefillLeft(leader) > 0 &&
           prefixes.sharedPrefill(leader, follower) > engine.length(*leader.sequence());
  });
}

/// The oldest of those whose group has the fewest slots. One whose prompt is being read for another
/// waits, and then takes it from the cache.
Generations::iterator Batch::nextToAdmit() {
  auto best = waiting.end();
  int64_t fewest = INT_MAX;
  for (auto next = waiting.begin(); next != waiting.end() && fewest > 0; ++next) {
    const uint64_t group = next->request.group;
    const auto slots = std::ranges::count_if(
        running, [&](const Generation &other) { return group && other.request.group == group; });
    if (slots < fewest && !awaitsPrefill(*next)) {
      best = next;
      fewest = slots;
    }
  }
  return best;
}

/// A group's choices tend to end together, so one that filled the batch would keep everybody out
/// until then. It still takes the last slot where that lets all of it run at once.
bool Batch::leavesLastSlot(const Generation &generation) const {
  const uint64_t group = generation.request.group;
  const auto isMember = [&](const Generation &other) { return other.request.group == group; };
  return group && engine.slots() >= SlotsWithASpare && std::ssize(running) + 1 == engine.slots() &&
         std::ranges::any_of(running, isMember) && generation.request.isFollowed;
}

void Batch::admit(Generations::iterator generation) {
  running.splice(running.end(), waiting, generation);
  generation->leaveQueue();
  const Sequence sequence = prefixes.acquire(*generation);
  generation->start(sequence, engine.length(sequence));
  engine.setPictures(sequence, generation->request.prompt.pictures);
  engine.setSampler(sequence, generation->request.sampler, int(generation->tokens().size()));
  isSuspended[sequence] = true;
  findPages(generation);
  if (!generation->isDone() && prefillLeft(*generation) == 0)
    generation->finishPrefill();
}

void Batch::makeRoom() {
  // Nothing passes a suspended generation, or a large one might never get its pages.
  const auto lacksPages = [&](const Generation &generation) {
    return !generation.isDone() && !isActive(generation);
  };
  for (auto generation = running.begin(); generation != running.end(); ++generation) {
    findPages(generation);
    if (lacksPages(*generation))
      return;
  }
  while (std::ssize(running) < engine.mostRows(Mode::Decode) && engine.canOpen()) {
    const auto next = nextToAdmit();
    if (next == waiting.end() || leavesLastSlot(*next))
      return;
    admit(next);
    if (lacksPages(*next))
      return;
  }
}

bool Batch::isAtTail(const Generation &generation) const {
  return engine.length(*generation.sequence()) == generation.tailStart();
}

/// Scoring takes fewer rows at once, and begins exactly where it is asked to.
PrefillPiece Batch::nextPiece(const Generation &generation) const {
  const int length = engine.length(*generation.sequence());
  if (isAtTail(generation))
    return {length, generation.tokens().subspan(length, prefillLeft(generation))};
  PrefillPiece piece = generation.prefillPlan.pieceAt(length);
  if (const std::optional<int> from = generation.request.scoreFrom) {
    const int unscored = *from - 1 - piece.first;
    const int most = unscored > 0 ? unscored : engine.mostRows(Mode::Score);
    piece.tokens = piece.tokens.first(std::min<size_t>(piece.tokens.size(), most));
  }
  return piece;
}

/// Offers later requests all of the prompt that has been read. Places before `from` at which they
/// might part from it have been seen to.
void Batch::publish(const Generation &generation, int from) {
  const int end = std::min(engine.length(*generation.sequence()), generation.prefillPlan.length());
  prefixes.publish(generation, from, end,
                   std::ranges::any_of(waiting, [&](const Generation &follower) {
                     const int shared = prefixes.sharedPrefill(generation, follower);
                     return shared >= from && shared <= end;
                   }));
}

void Batch::prefill(Generation &generation, const PrefillPiece &piece) {
  runHeldPiece();
  const Sequence sequence = *generation.sequence();
  try {
    engine.encodePictures(sequence, piece.first, piece.end());
    if (!generation.scores(piece.end() - 1))
      engine.makeRoomFor(piece);
  } catch (const Error &error) {
    return generation.end(FinishReason::Error, error.what());
  }
  // Scores are reported before the first step, and without a reply there is none.
  if (!generation.request.scoreFrom && generation.tokensLeft() > 0 &&
      engine.canJoin(int(piece.tokens.size()), 1)) {
    engine.hold(sequence, piece);
    held = {&generation, piece};
    return;
  }
  if (!generation.scores(piece.end() - 1))
    engine.prefill(sequence, piece);
  else
    engine.score(sequence, piece.tokens, [&](int position, std::span<const float> logits) {
      generation.scorePrompt(position, logits);
    });
  takePiece(generation, piece);
}

void Batch::runHeldPiece() {
  if (const std::optional<HeldPiece> own = std::exchange(held, {})) {
    engine.runHeldPiece();
    takePiece(*own->generation, own->piece);
  }
}

void Batch::takePiece(Generation &generation, const PrefillPiece &piece) {
  decoder.follow(generation, piece);
  if (generation.isDone())
    return;
  publish(generation, piece.end());
  if (prefillLeft(generation) == 0)
    generation.finishPrefill();
}

/// State goes back within a step, so a piece that shares one is published after it, as a tail is.
void Batch::step(std::vector<Generation *> stepping, std::span<Generation *const> tails,
                 bool isSteady) {
  stepping.insert(stepping.end(), tails.begin(), tails.end());
  if (held && !decoder.canJoin(*held, stepping))
    runHeldPiece();
  const std::optional<HeldPiece> joined = std::exchange(held, {});
  if (joined)
    decoder.stepWith(*joined, stepping);
  else if (!stepping.empty())
    decoder.step(stepping, isSteady);

  if (joined && !joined->generation->hasFailed())
    publish(*joined->generation, joined->piece.end());
  for (const Generation *generation : tails)
    if (!generation->hasFailed() && (!joined || generation != joined->generation))
      publish(*generation, generation->tailStart() + 1);
}

void Batch::runRound() {
  held.reset();                    // The last round may have thrown while it held one.
  std::vector<Generation *> tails; // Whose turn has come. The decode step reads them.
  const auto active = [&](bool isReading) {
    std::vector<Generation *> found;
    for (Generation &generation : running)
      if (isActive(generation) && (prefillLeft(generation) > 0) == isReading &&
          std::ranges::count(tails, &generation) == 0)
        found.push_back(&generation);
    return found;
  };

  // Decode rows never wait, and always leave room for one piece of any length.
  const int usualRows = engine.plan().usualPieceRows();
  int budget = usualRows + engine.mostRows(Mode::Decode) - int(active(false).size());

  for (std::vector<Generation *> reading; !(reading = active(true)).empty();) {
    const auto costOf = [&](const Generation *generation) {
      const int weight = generation == reading[0] ? 1 : (int(reading.size()) - 1) / MostRivals + 1;
      return weight * int(nextPiece(*generation).tokens.size());
    };
    Generation &next = *std::ranges::min(reading, {}, [&](const Generation *generation) {
      return order.due(*generation->sequence(), costOf(generation));
    });
    const PrefillPiece piece = nextPiece(next);
    budget -= std::min(int(piece.tokens.size()), usualRows);
    if (budget < 0) {
      runHeldPiece();
      // Else an asynchronous device would be handed a whole prompt before a cancellation is seen.
      engine.executor().finish();
      break;
    }
    order.serve(*next.sequence(), costOf(&next));
    if (isAtTail(next))
      tails.push_back(&next);
    else
      prefill(next, piece);
  }

  step(active(false), tails, active(true).empty());
}

void Batch::release(const Generation &generation) {
  if (!generation.sequence())
    return;
  decoder.release(generation);
  prefixes.release(generation);
}

} // namespace mlxcel::engine
