#include "tests/engine/ToyDevice.h"

#include "kernels/common/Sampling.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>

namespace mlxcel::engine {
namespace {

using kernels::mixBits;
using kernels::placeOf;
using kernels::placeSeenBy;
using Word = uint64_t;

constexpr int LogRing = kernels::logRing(kernels::UsualSequenceRows);
constexpr int Window = 8, RingSize = Window + ToyPrefillRows, ScoreRows = 16;
enum BufferIndex { Logits, Settings, Tokens, Cache, Momentary };

struct RecurrentState {
  Word state;
  Word log[LogRing];
};

void require(bool holds, const char *rule) {
  if (!holds)
    throw std::logic_error(rule);
}

class ToyExecutor : public Executor {
public:
  ToyExecutor(ToyDevice &device, const Plan &plan, Capacity capacity)
      : device(device), plan(plan), capacity(capacity) {
    require(capacity.context % kernels::CacheBlock == 0, "a context is whole blocks");
    for (const Buffer &buffer : plan.buffers)
      memory.emplace_back(buffer.growsOnDemand() ? 0 : buffer.totalBytes(capacity),
                          std::byte{0xFF});
  }

  void submit(const Program &program, const Step &step) override {
    require(step.size() > 0 && step.size() <= program.rows, "the rows fit the program");
    rows = device.submitted = step.rows;
    masks = step.tokenMasks;
    if (program.mode == Mode::Decode)
      device.extraRows += step.size() - int(step.segments.size());
    run(program);
  }

  void submitJoint(const JointProgram &program, const Step &piece, const Step &step) override {
    require(piece.size() + step.size() <= program.piece->rows,
            "all the rows fit the piece's program");
    ++device.jointSteps;
    submit(*program.piece, piece);
    submit(*program.decode, step);
    last = nullptr;
  }

  void submitAdvanced(const Program &program) override {
    require(&program == last, "only the last program advances");
    ++device.stepsAhead;
    require(!awaitsMasks, "a step gets its masks before the next is queued");
    awaitsMasks = !masks.empty();
    if (!awaitsMasks)
      run(program);
  }

  bool giveMasks(std::span<const TokenMask> given) override {
    require(std::exchange(awaitsMasks, false), "a step waits for masks");
    const bool isLate = device.lateMasks && ++masksGiven % device.lateMasks == 0;
    masks.assign(given.begin(), given.end());
    if (isLate)
      std::ranges::fill(masks, TokenMask());
    run(*last);
    return !isLate;
  }

  std::vector<int> collect() override {
    require(!uncollected.empty(), "there is a step to collect");
    const std::vector<int> tokens = uncollected.front();
    uncollected.pop_front();
    return tokens;
  }

  bool isAsynchronous() const override { return device.isAsynchronous; }
  void finish() override {}

  bool commit(int buffer, uint64_t bytes) override {
    require(bytes <= plan.buffers[buffer].totalBytes(capacity), "a buffer grows only to its limit");
    if (bytes > device.mostCommitted)
      return false;
    memory[buffer].resize(std::max(memory[buffer].size(), bytes), std::byte{0xFF});
    return true;
  }
  void write(BufferRange to, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, at(to, bytes.size()));
  }
  void read(BufferRange from, std::span<std::byte> bytes) override {
    std::copy_n(at(from, bytes.size()), bytes.size(), bytes.begin());
  }
  void copy(BufferRange to, BufferRange from, uint64_t bytes) override {
    std::copy_n(at(from, bytes), bytes, at(to, bytes));
  }
  std::vector<std::vector<TimedPhase>> profile(const Program &,
                                               const std::function<void()> &) override {
    return {};
  }

private:
  std::byte *at(BufferRange range, uint64_t bytes) {
    require(range.offset + bytes <= memory.at(range.buffer).size(), "a range is in its buffer");
    return memory[range.buffer].data() + range.offset;
  }

  template <typename T>
  T *state(int buffer, const Row &row) {
    const uint64_t bytes = plan.buffers[buffer].state.slotBytes(capacity.context);
    return reinterpret_cast<T *>(at({buffer, bytes * row.slot}, bytes));
  }

  Word &cached(const Row &row, int position) {
    if (!plan.buffers[Cache].isPaged())
      return state<Word>(Cache, row)[position];
    const uint64_t page =
        state<int>(plan.findBuffer(Buffer::Role::PageTable), row)[position / kernels::CacheBlock];
    require(page < uint64_t(capacity.pages), "a position has a page");
    return *reinterpret_cast<Word *>(
        at({Cache, (page * kernels::CacheBlock + position % kernels::CacheBlock) * sizeof(Word)},
           sizeof(Word)));
  }

  void run(const Program &program) {
    if (++device.programs == device.failingProgram)
      fail("the device fell over");
    require(!awaitsMasks, "nothing runs while a step waits for its masks");
    last = &program;
    if (program.entry == Entry::Kind::Settle) {
      for (const Row &leaf : rows)
        settle(leaf);
      return;
    }
    const bool decodes = program.mode == Mode::Decode;
    for (const Row &row : rows) {
      require(placeOf(row) < capacity.context, "a position is in the context");
      append(row, mixBits(row.token + 1) + (device.roundsByPiece && !decodes ? rows.size() : 0));
    }
    std::vector<int> sampled;
    Word recurrent = 0;
    for (int index = 0; index < int(rows.size()); ++index) {
      const Row &row = rows[index];
      if (plan.rewindsOneStepOnly)
        recurrent = recur(row, recurrent, decodes);
      if (program.mode != Mode::Prefill)
        writeLogits(index, attend(row) ^ recurrent);
      if (decodes)
        sampled.push_back(sample(index));
    }
    if (!decodes) {
      device.prefilledRows += int(rows.size());
      return;
    }

    ++device.steps;
    device.widestStep = std::max(device.widestStep, int(rows.size()));
    uncollected.push_back(sampled);
    require(uncollected.size() < kernels::Tickets, "steps are collected");
    for (size_t index = 0; index < rows.size(); ++index) {
      const int next = rows[index].position + 1;
      rows[index] = {std::max(sampled[index], 0), rows[index].slot, next, next, next + 1, 1};
    }
  }

  void append(const Row &row, Word value) {
    cached(row, placeOf(row)) = value;
    if (plan.ringSlack)
      state<Word>(Momentary, row)[placeOf(row) % RingSize] = value;
  }

  void settle(const Row &leaf) {
    for (int position = leaf.first; position <= leaf.position; ++position) {
      const int place = placeSeenBy(leaf, position);
      cached(leaf, position) = cached(leaf, place);
      state<int>(Tokens, leaf)[position] = state<int>(Tokens, leaf)[place];
      if (plan.ringSlack)
        state<Word>(Momentary, leaf)[position % RingSize] =
            state<Word>(Momentary, leaf)[place % RingSize];
      if (plan.rewindsOneStepOnly) {
        Word *log = state<RecurrentState>(Momentary, leaf)->log;
        log[position % LogRing] = log[place % LogRing];
      }
    }
  }

  Word attend(const Row &row) {
    Word hash = 0;

    for (int position = 0; position < row.end; ++position)
      hash = mixBits(hash + cached(row, placeSeenBy(row, position)));
    for (int position = std::max(0, row.end - Window); plan.ringSlack && position < row.end;
         ++position)
      hash = mixBits(hash + state<Word>(Momentary, row)[placeSeenBy(row, position) % RingSize]);
    return hash;
  }

  Word recur(const Row &row, Word running, bool decodes) {
    RecurrentState &stored = *state<RecurrentState>(Momentary, row);
    if (row.position == row.first) {
      require(row.pending >= 0 && row.pending <= kernels::UsualSequenceRows, "one step is pending");
      running = row.first == row.pending ? 0 : stored.state;
      for (int position = row.first - row.pending; position < row.first; ++position)
        running = mixBits(running + stored.log[position % LogRing]);
      stored.state = running;
    }
    if (kernels::beginsBranch(row)) {
      running = stored.state;
      for (int position = row.first; position < row.position; ++position)
        running = mixBits(running + stored.log[placeSeenBy(row, position) % LogRing]);
    }
    running = mixBits(running + row.token + 1);
    if (decodes)
      stored.log[placeOf(row) % LogRing] = row.token + 1;
    else
      stored.state = running;
    return running;
  }

  float *logits(int index) {
    return reinterpret_cast<float *>(at({Logits, index * plan.buffers[Logits].rowBytes}, 0));
  }

  void writeLogits(int index, Word hash) {
    for (int id = 0; id < ToyVocabulary; ++id)
      logits(index)[id] = float(mixBits(hash + id) >> 44) * 0x1p-18F;
    logits(index)[ToyPoison] = rows[index].token == ToyPoison ? NAN : -100;
  }

  int sample(int index) {
    const Row &row = rows[index];
    const auto &settings = *state<kernels::SamplerSettings>(Settings, row);
    int *tokens = state<int>(Tokens, row);
    tokens[placeOf(row)] = row.token;
    std::vector<float> scores(logits(index), logits(index) + ToyVocabulary);
    if (std::isnan(scores[ToyPoison]))
      return kernels::InvalidToken;
    for (int bias = 0; bias < settings.biasCount; ++bias)
      scores.at(settings.biases[bias].token) += settings.biases[bias].bias;
    for (int position = 0; position <= row.position; ++position) {
      const int token = tokens[placeSeenBy(row, position)];
      scores.at(token) /= settings.repetitionPenalty;
      scores[token] -= position >= settings.promptLength ? settings.frequencyPenalty : 0;
    }
    for (int id = 0; id < ToyVocabulary && settings.temperature > 0; ++id)
      scores[id] =
          scores[id] / settings.temperature + kernels::gumbel(settings.seed, row.position, id);
    if (index < std::ssize(masks) && !masks[index].empty())
      for (int id = 0; id < ToyVocabulary; ++id)
        scores[id] = masks[index].at(id / 32) >> id % 32 & 1 ? scores[id] : -INFINITY;
    const auto best = std::ranges::max_element(scores);
    return *best == -INFINITY ? kernels::InvalidToken : int(best - scores.begin());
  }

  ToyDevice &device;
  const Plan &plan;
  Capacity capacity;
  std::vector<std::vector<std::byte>> memory;
  std::vector<Row> rows;
  std::vector<TokenMask> masks;
  bool awaitsMasks = false;
  int masksGiven = 0;
  const Program *last = nullptr;
  std::deque<std::vector<int>> uncollected;
};

} // namespace

Plan toyPlan(ToyState state) {
  using Kind = Buffer::Kind;
  using enum StateLayout::Kind;
  constexpr uint64_t RowBytes = 64 * sizeof(float);
  Plan plan;
  plan.buffers = {{.kind = Kind::Exchange,
                   .name = LogitsBuffer,
                   .bytes = ScoreRows * RowBytes,
                   .rowBytes = RowBytes},
                  {.kind = Kind::State,
                   .state = {.bytes = sizeof(kernels::SamplerSettings)},
                   .role = Buffer::Role::SamplerSettings},
                  {.kind = Kind::State,
                   .state = {Flat, {}, kernels::CacheBlock * sizeof(int)},
                   .role = Buffer::Role::Tokens},
                  {.kind = Kind::State,
                   .state = {state == ToyState::Contiguous ? Flat : Paged, {}, ToyPageBytes}}};
  if (state == ToyState::Ring)
    plan.buffers.push_back({.kind = Kind::State, .state = {Ring, {}, RingSize * sizeof(Word)}});
  if (state == ToyState::Recurrent)
    plan.buffers.push_back({.kind = Kind::State, .state = {PerSlot, {}, sizeof(RecurrentState)}});
  plan.addEngineBuffers();
  plan.entries = {{.outputs = {{Entry::Port::Role::Logits, Logits}}}};
  for (const int rows : {1, 2, 4, 8})
    plan.programs.push_back({.rows = rows});
  plan.programs.push_back({.mode = Mode::Prefill, .rows = ToyPrefillRows});
  if (state != ToyState::Contiguous) {
    plan.programs.push_back({.mode = Mode::Prefill, .rows = ToyJointRows, .joinsSteps = true});
    plan.programs.push_back({Entry::Kind::Settle, Mode::Move, 8});
  }
  plan.programs.push_back({.mode = Mode::Score, .rows = ScoreRows});
  plan.properties = {{"vocabulary", ToyVocabulary}, {"context", 4096}};
  plan.rewindsOneStepOnly = state == ToyState::Recurrent;
  plan.ringSlack = state == ToyState::Ring ? RingSize - Window : 0;
  plan.tailRows = state == ToyState::Contiguous ? 1 : ToyTailRows;
  return plan;
}

uint64_t ToyDevice::requiredBytes(const Plan &plan, Capacity capacity) const {
  uint64_t bytes = 0;
  for (const Buffer &buffer : plan.buffers)
    bytes += buffer.totalBytes(capacity);
  return bytes;
}

std::unique_ptr<Executor> ToyDevice::load(const Plan &plan, std::span<const Checkpoint *const>,
                                          Capacity capacity) {
  return std::make_unique<ToyExecutor>(*this, plan, capacity);
}

} // namespace mlxcel::engine
