#include "runtime/engine/Engine.h"

#include "kernels/common/Sampling.h"
#include "runtime/engine/Request.h"
#include "runtime/plan/TokenMasks.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

#include <algorithm>
#include <limits>
#include <set>

namespace mlxcel::engine {
namespace {

int required(int buffer, const char *what) {
  if (buffer < 0)
    fail("the plan has no buffer for {}", what);
  return buffer;
}

/// Whether there is state in the slot that is not a drafter's alone.
bool modelHasMomentaryState(const Plan &plan) {
  std::set<int> ofModel, ofDrafter;
  for (const Program &program : plan.programs)
    for (const Launch &launch : program.launches)
      for (const Operand &operand : launch.operands)
        (program.entry == Entry::Kind::Generate ? ofModel : ofDrafter).insert(operand.buffer);
  for (int index = 0; const Buffer &buffer : plan.buffers) {
    const bool isDrafters = ofDrafter.contains(index) && !ofModel.contains(index);
    if (!isDrafters && buffer.kind == Buffer::Kind::State && buffer.role == Buffer::Role::Model &&
        buffer.state.slotBytes(0) != 0)
      return true;
    ++index;
  }
  return false;
}

} // namespace

Engine::Engine(Device &device, const Plan &plan, std::span<const Checkpoint *const> checkpoints,
               Capacity wanted, const state::CacheLimits &cache)
    : compiled(plan), longest(wanted.context), capacity(allocated(wanted)),
      vocabularySize(int(plan.properties.at("vocabulary"))),
      logitsBuffer(
          required(plan.entry(Entry::Kind::Generate).port(Entry::Port::Role::Logits), "logits")),
      settingsBuffer(required(plan.findBuffer(Buffer::Role::SamplerSettings), "the sampler")),
      tokensBuffer(required(plan.findBuffer(Buffer::Role::Tokens), "tokens")),
      backEnd(device.load(plan, checkpoints, capacity)),
      pool(device, *backEnd, plan, capacity.pages, cache.idleBytes, cache.hostPageBytes),
      snapshots(device, *backEnd, plan, capacity, cache.hostSnapshotBytes),
      looksAhead(backEnd->isAsynchronous() && !environmentFlag("MLXCEL_FORCE_SYNC")),
      cutsEveryMessage(modelHasMomentaryState(plan)) {
  const int table = required(plan.findBuffer(Buffer::Role::PageTable), "pages");
  for (int slot = 0; slot < capacity.slots; ++slot)
    states.emplace_back(pool, *backEnd, slotOf(table, slot));
}

Capacity Engine::allocated(Capacity capacity) {
  capacity.context = kernels::blocksOf(capacity.context) * kernels::CacheBlock;
  if (!capacity.pages)
    capacity.pages = state::pagesFor(capacity.context) * capacity.slots;
  return capacity;
}

BufferRange Engine::slotOf(int buffer, Sequence sequence) const {
  return {buffer, compiled.buffers[buffer].state.slotBytes(capacity.context) * sequence};
}

const Program &Engine::program(Mode mode, int rows, Entry::Kind entry) const {
  const Program *found = compiled.find(entry, mode, rows);
  if (!found)
    fail("the plan takes at most {} rows at once, not {}", compiled.mostRows(entry, mode), rows);
  return *found;
}

bool Engine::takesFilters() const { return TokenMasks(compiled).areTaken(); }

Executor &Engine::executor() {
  undoQueuedStep();
  runHeldPiece();
  return *backEnd;
}

bool Engine::canOpen() const { return !std::ranges::all_of(states, &SequenceState::isOpen); }

Sequence Engine::open() {
  const auto free = std::ranges::find(states, false, &SequenceState::isOpen);
  if (free == states.end())
    fail("all {} sequences are in use", slots());
  const auto sequence = Sequence(free - states.begin());
  setSampler(sequence, {}, 0);
  free->isOpen = true;
  return sequence;
}

void Engine::close(Sequence sequence) {
  if (heldPiece && heldPiece->rows[0].slot == sequence)
    heldPiece.reset();
  SequenceState &state = states[sequence];
  // The queued step may still write its pages, but does so before their next user can.
  state.pages.assign({});
  state.isOpen = false;
  state.cursor = {};
  state.transcript = {};
  state.pictures.clear();
}

void Engine::suppress(std::span<const int32_t> tokens) {
  suppressed.clear();
  std::ranges::copy_if(tokens, std::back_inserter(suppressed),
                       [&](int32_t token) { return token >= 0 && token < vocabularySize; });
  if (std::ssize(suppressed) > kernels::MaxLogitBiases) {
    note("warning: only the first {} of the checkpoint's {} suppress_tokens are suppressed",
         kernels::MaxLogitBiases, suppressed.size());
    suppressed.resize(kernels::MaxLogitBiases);
  }
}

Sampler Engine::withSuppressed(Sampler sampler) const {
  sampler.check(vocabularySize);
  for (const int32_t token : suppressed)
    sampler.logitBias[token] = -std::numeric_limits<float>::infinity();
  if (std::ssize(sampler.logitBias) > kernels::MaxLogitBiases)
    fail(
        "logit_bias: expected at most {} tokens, of which the checkpoint's suppress_tokens take {}",
        kernels::MaxLogitBiases, suppressed.size());
  return sampler;
}

void Engine::checkSampler(const Sampler &sampler) const { withSuppressed(sampler); }

void Engine::setSampler(Sequence sequence, const Sampler &sampler, int promptLength) {
  executor().write(slotOf(settingsBuffer, sequence), withSuppressed(sampler).pack(promptLength));
}

void Engine::checkTokens(std::span<const int32_t> tokens) const {
  for (const int32_t token : tokens)
    if (token < 0 || token >= vocabularySize)
      fail("token id {} is outside the model's vocabulary of {}", token, vocabularySize);
}

bool Engine::reserve(Sequence sequence, int to, int spare) {
  return states[sequence].pages.reserve(length(sequence), to, spare);
}

void Engine::require(Sequence sequence, int to) {
  if (to > context())
    fail("{} tokens do not fit in a context of {}", to, context());
  if (!reserve(sequence, to))
    throw OutOfPages(length(sequence));
}

StepBuilder::Start Engine::next(Sequence sequence) const {
  const state::Cursor &at = cursor(sequence);
  return {.slot = sequence,
          .position = at.length,
          .pending = at.length - at.committed,
          .ropeShift = ropePositionOf(states[sequence].pictures, at.length).axis[0] - at.length};
}

void Engine::addSegment(StepBuilder &builder, Sequence sequence, std::span<const int32_t> tokens) {
  checkTokens(tokens);
  require(sequence, length(sequence) + int(tokens.size()));
  builder.add(next(sequence), tokens);
}

void Engine::writeTokens(Sequence sequence, int first, std::span<const int32_t> tokens) {
  BufferRange range = slotOf(tokensBuffer, sequence);
  range.offset += sizeof(int32_t) * first;
  executor().write(range, std::as_bytes(tokens));
}

void Engine::setDrafted(Sequence sequence, int drafted) {
  SequenceState &state = states[sequence];
  state.pages.markDrafted(std::exchange(state.cursor.drafted, drafted), drafted);
}

/// What running rows does to a slot, even if none of them is kept.
void Engine::begin(Sequence sequence, int rowCount) {
  state::Cursor &at = states[sequence].cursor;
  at.committed = at.length;
  at.furthest = std::max(at.furthest, at.length + rowCount);
}

void Engine::append(Sequence sequence, std::span<const int32_t> tokens) {
  SequenceState &state = states[sequence];
  state.transcript.tokens.insert(state.transcript.tokens.end(), tokens.begin(), tokens.end());
  state.cursor.length += int(tokens.size());
}

PrefillPlan Engine::planPrefill(const Prompt &prompt) const {
  return {prompt, mostRows(Mode::Prefill), cutsEveryMessage, compiled.tailRows};
}

void Engine::makeRoomFor(const PrefillPiece &piece) {
  backEnd->makeRoomFor(compiled, program(Mode::Prefill, int(piece.tokens.size())));
}

Step Engine::makePiece(Sequence sequence, std::span<const int32_t> tokens) {
  StepBuilder builder;
  addSegment(builder, sequence, tokens);
  writeTokens(sequence, length(sequence), tokens);
  Step piece = builder.step();
  embedPictures(sequence, piece);
  begin(sequence, int(tokens.size()));
  return piece;
}

Step Engine::appendPiece(Mode mode, Sequence sequence, std::span<const int32_t> tokens) {
  std::ignore =
      program(mode, int(tokens.size())); // Too long a piece is refused while nothing has changed.
  Step piece = makePiece(sequence, tokens);
  append(sequence, tokens);
  dropEmbeddings(sequence);
  states[sequence].cursor.committed = length(sequence);
  return piece;
}

void Engine::submitPiece(Mode mode, const Step &piece) {
  backEnd->submit(program(mode, piece.size()), piece);
}

void Engine::prefill(Sequence sequence, const PrefillPiece &piece) {
  hold(sequence, piece);
  runHeldPiece();
}

void Engine::runHeldPiece() {
  if (const std::optional<Step> piece = std::exchange(heldPiece, {}))
    submitPiece(Mode::Prefill, *piece);
}

bool Engine::canJoin(int pieceRows, int stepRows) const {
  return joinPrograms(compiled, pieceRows, stepRows).has_value();
}

void Engine::hold(Sequence sequence, const PrefillPiece &piece) {
  if (piece.first != length(sequence))
    fail("a piece at position {} cannot follow {} tokens", piece.first, length(sequence));
  heldPiece = appendPiece(Mode::Prefill, sequence, piece.tokens);
  std::vector<int> &cuts = states[sequence].transcript.cuts;
  if (piece.first == (cuts.empty() ? 0 : cuts.back()))
    cuts.push_back(piece.end());
}

void Engine::score(Sequence sequence, std::span<const int32_t> tokens, const LogitsVisitor &visit) {
  for (const int start = length(sequence); !tokens.empty();) {
    const int first = length(sequence), rows = prepareScoring(sequence, tokens, first == start);
    submitPiece(Mode::Score, appendPiece(Mode::Score, sequence, tokens.first(rows)));
    for (int row = 0; row < rows; ++row)
      visit(first + row, logits(row));
    tokens = tokens.subspan(rows);
  }
}

std::span<const float> Engine::logits(int row) {
  if (hasQueuedStep())
    fail("a step that looked ahead keeps no logits");
  hostLogits.resize(vocabularySize);
  backEnd->read({logitsBuffer, compiled.buffers[logitsBuffer].rowBytes * row},
                std::as_writable_bytes(std::span(hostLogits)));
  return hostLogits;
}

void Engine::rewind(Sequence sequence, int length) {
  SequenceState &state = states[sequence];
  state::Cursor &at = state.cursor;
  if (length == at.length)
    return;
  if (!at.canRewind(compiled, length))
    fail("cannot go back from {} tokens to {} without a snapshot", at.length, length);
  undoQueuedStep();
  at = {.length = length,
        .committed = std::min(at.committed, length),
        .furthest = length ? at.furthest : 0,
        .drafted = std::min(at.drafted, length)};
  state.transcript.tokens.resize(length);
  std::erase_if(state.transcript.cuts, [&](int cut) { return cut > length; });
}

void Engine::restore(Sequence sequence, state::Prefix prefix, Transcript read) {
  SequenceState &state = states[sequence];
  const int length = prefix.length;
  writeTokens(sequence, 0, read.tokens);
  state.transcript = std::move(read);
  state.pages.assign(std::move(prefix.pages));
  state.cursor = {length, length, length, length};
  if (prefix.snapshot) {
    snapshots.restore(*prefix.snapshot, sequence);
    state.cursor = prefix.snapshot->cursor;
    rewind(sequence, length);
  }
  state.cursor.drafted = std::min(state.cursor.drafted, state.pages.drafted());
}

} // namespace mlxcel::engine
