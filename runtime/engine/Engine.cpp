#include "runtime/engine/Engine.h"

#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"

#include <algorithm>

namespace mlxcel {
namespace {

int requireBuffer(const Plan &plan, const char *name) {
  const int buffer = plan.findBuffer(name);
  if (buffer < 0)
    fail("the plan has no buffer named '{}'", name);
  return buffer;
}

} // namespace

Engine::Engine(Device &device, const Plan &plan, std::span<const Checkpoint *const> checkpoints,
               Capacity capacity)
    : compiled(plan), capacity(capacity),
      backEnd(device.load(plan, checkpoints, allocated(capacity))),
      memory(plan, *backEnd, allocated(capacity).context),
      vocabularySize(int(plan.properties.at("vocabulary"))),
      logitsBuffer(requireBuffer(plan, LogitsBuffer)),
      settingsBuffer(requireBuffer(plan, SamplerSettingsBuffer)),
      tokensBuffer(requireBuffer(plan, SamplerTokensBuffer)),
      looksAhead(backEnd->isAsynchronous() && !environmentFlag("MLXCEL_FORCE_SYNC")),
      states(capacity.slots) {}

Capacity Engine::allocated(Capacity capacity) {
  const int blocks = (capacity.context + kernels::CacheBlock - 1) / kernels::CacheBlock;
  return {blocks * kernels::CacheBlock, capacity.slots};
}

int Engine::mostRows(Mode mode) const {
  int rows = 0;
  for (const Program &program : compiled.programs)
    if (program.entry == MainEntry && program.mode == mode)
      rows = std::max(rows, program.rows);
  return rows;
}

const Program &Engine::program(Mode mode, int rows) const {
  const Program *found = compiled.find(MainEntry, mode, rows);
  if (!found)
    fail("the plan takes at most {} rows at once, not {}", mostRows(mode), rows);
  return *found;
}

Executor &Engine::executor() {
  undoQueuedStep();
  return *backEnd;
}

bool Engine::canOpen() const { return !std::ranges::all_of(states, &SequenceState::isOpen); }

Sequence Engine::open() {
  const auto free = std::ranges::find(states, false, &SequenceState::isOpen);
  if (free == states.end())
    fail("all {} sequences are in use", slots());
  const auto sequence = Sequence(free - states.begin());
  setSampler(sequence, {}, 0);
  *free = {.isOpen = true};
  return sequence;
}

void Engine::close(Sequence sequence) { states[sequence].isOpen = false; }

void Engine::setSampler(Sequence sequence, const Sampler &sampler, int promptLength) {
  sampler.check(vocabularySize);
  executor().write(memory.slotOf(settingsBuffer, sequence), sampler.pack(promptLength));
}

void Engine::checkTokens(std::span<const int32_t> tokens) const {
  for (const int32_t token : tokens)
    if (token < 0 || token >= vocabularySize)
      fail("token id {} is outside the model's vocabulary of {}", token, vocabularySize);
}

void Engine::addRows(std::vector<Row> &rows, Sequence sequence,
                     std::span<const int32_t> tokens) const {
  const Cursor &at = cursor(sequence);
  checkTokens(tokens);
  if (at.length + tokens.size() > size_t(context()))
    fail("{} tokens do not fit in a context of {}", at.length + tokens.size(), context());
  int position = at.length;
  for (const int32_t token : tokens) {
    rows.push_back({.token = token,
                    .slot = sequence,
                    .position = position,
                    .first = at.length,
                    .end = position + 1,
                    .pending = at.length - at.committed});
    ++position;
  }
}

/// What running rows does to a slot, even if none of them is kept.
void Engine::begin(Sequence sequence, int rowCount) {
  Cursor &at = states[sequence].cursor;
  at.committed = at.length;
  at.furthest = std::max(at.furthest, at.length + rowCount);
}

void Engine::append(Sequence sequence, std::span<const int32_t> tokens) {
  SequenceState &state = states[sequence];
  state.history.tokens.insert(state.history.tokens.end(), tokens.begin(), tokens.end());
  state.cursor.length += int(tokens.size());
}

PrefillPlan Engine::planPrefill(const Prompt &prompt) const {
  return {prompt, mostRows(Mode::Prefill), needsSnapshots()};
}

void Engine::runPiece(Mode mode, Sequence sequence, std::span<const int32_t> tokens) {
  std::vector<Row> rows;
  addRows(rows, sequence, tokens);
  const Program &piece = program(mode, int(rows.size()));

  BufferRange sampled = memory.slotOf(tokensBuffer, sequence);
  sampled.offset += sizeof(int32_t) * length(sequence);
  executor().write(sampled, std::as_bytes(tokens));
  backEnd->submit(piece, rows);
  begin(sequence, int(rows.size()));
  append(sequence, tokens);
  states[sequence].cursor.committed = length(sequence);
}

void Engine::prefill(Sequence sequence, const PrefillPiece &piece) {
  if (piece.first != length(sequence))
    fail("a piece at position {} cannot follow {} tokens", piece.first, length(sequence));
  runPiece(Mode::Prefill, sequence, piece.tokens);
  std::vector<int> &cuts = states[sequence].history.cuts;
  if (piece.first == (cuts.empty() ? 0 : cuts.back()))
    cuts.push_back(piece.end());
}

void Engine::score(Sequence sequence, std::span<const int32_t> tokens, const LogitsVisitor &visit) {
  const int most = std::max(1, mostRows(Mode::Score));
  while (!tokens.empty()) {
    const int first = length(sequence), rows = std::min(most, int(tokens.size()));
    runPiece(Mode::Score, sequence, tokens.first(rows));
    for (int row = 0; row < rows; ++row)
      visit(first + row, logits(row));
    tokens = tokens.subspan(rows);
  }
}

bool Engine::isQueued(std::span<const StepInput> inputs) const {
  return std::ranges::equal(inputs, queued, [](const StepInput &input, const QueuedRow &row) {
    return input.sequence == row.sequence && input.tokens.size() == 1 &&
           input.tokens[0] == row.token;
  });
}

bool Engine::canLookAhead(std::span<const StepInput> inputs) const {
  return looksAhead && std::ranges::all_of(inputs, [&](const StepInput &input) {
           return input.tokens.size() == 1 && length(input.sequence) < context();
         });
}

/// Its rows were never appended, and `begin` has accounted for what they overwrite.
void Engine::undoQueuedStep() {
  if (queued.empty())
    return;
  queued.clear();
  backEnd->collect();
}

std::vector<int32_t> Engine::step(std::span<const StepInput> inputs, bool lookAhead) {
  std::vector<Row> rows;
  for (const StepInput &input : inputs)
    addRows(rows, input.sequence, input.tokens);
  const Program &decode = program(Mode::Decode, int(rows.size()));

  if (!isQueued(inputs))
    executor().submit(decode, rows);
  queued.clear();
  for (const StepInput &input : inputs) {
    begin(input.sequence, int(input.tokens.size()));
    append(input.sequence, input.tokens);
  }

  lookAhead = lookAhead && canLookAhead(inputs);
  if (lookAhead)
    backEnd->submitAdvanced(decode);
  std::vector<int32_t> sampled = backEnd->collect();
  if (lookAhead)
    for (size_t row = 0; row < inputs.size(); ++row) {
      begin(inputs[row].sequence, 1);
      queued.push_back({inputs[row].sequence, sampled[row]});
    }
  return sampled;
}

std::span<const float> Engine::logits(int row) {
  if (hasQueuedStep())
    fail("a step that looked ahead keeps no logits");
  hostLogits.resize(vocabularySize);
  backEnd->read({logitsBuffer, compiled.buffers[logitsBuffer].rowBytes * row},
                std::as_writable_bytes(std::span(hostLogits)));
  return hostLogits;
}

bool Engine::canRewind(const Cursor &from, int length) const {
  if (length == 0 || length == from.length)
    return true;
  return length < from.length && (!compiled.rewindsOneStepOnly || length >= from.committed) &&
         (!compiled.ringSlack || from.furthest - length <= compiled.ringSlack);
}

void Engine::rewind(Sequence sequence, int length) {
  auto &[isOpen, at, history] = states[sequence];
  if (length == at.length)
    return;
  if (!canRewind(at, length))
    fail("cannot go back from {} tokens to {} without a snapshot", at.length, length);
  undoQueuedStep();
  at = {.length = length,
        .committed = std::min(at.committed, length),
        .furthest = length ? at.furthest : 0,
        .drafted = std::min(at.drafted, length)};
  history.tokens.resize(length);
  std::erase_if(history.cuts, [&](int cut) { return cut > length; });
}

uint64_t Engine::savedBytes(int length) const {
  return memory.positionalBytes(length) + memory.momentaryBytes();
}

Snapshot Engine::snapshot(Sequence sequence) {
  return {cursor(sequence), memory.readMomentary(sequence)};
}

SavedPositions Engine::savePositions(Sequence sequence) {
  return {history(sequence), memory.readPositional(sequence, length(sequence))};
}

void Engine::adopt(Sequence sequence, const History &history, const Snapshot &moment, int length) {
  undoQueuedStep();
  memory.writeMomentary(sequence, moment.bytes);
  SequenceState &state = states[sequence];
  state.history = history;
  state.history.tokens.resize(length);
  std::erase_if(state.history.cuts, [&](int cut) { return cut > length; });
  state.cursor = moment.cursor;
  rewind(sequence, length);
}

void Engine::restore(Sequence sequence, Sequence source, const Snapshot &moment, int length) {
  if (sequence != source)
    memory.copyPositional(sequence, source, length);
  adopt(sequence, history(source), moment, length);
}

void Engine::restore(Sequence sequence, const SavedPositions &source, const Snapshot &moment,
                     int length) {
  memory.writePositional(sequence, source.buffers, length);
  adopt(sequence, source.history, moment, length);
}

} // namespace mlxcel
