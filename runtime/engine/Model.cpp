#include "runtime/engine/Model.h"

#include "runtime/bundle/Mmproj.h"
#include "runtime/constraint/Compiler.h"
#include "runtime/cpu/Machine.h"
#include "runtime/engine/DeviceChoice.h"
#include "runtime/engine/Fitting.h"
#include "runtime/engine/Stopwatch.h"
#include "runtime/engine/drafting/ModelDrafter.h"
#include "runtime/engine/drafting/NetworkDrafter.h"
#include "runtime/engine/drafting/PromptLookup.h"
#include "runtime/engine/vision/PictureReader.h"
#include "runtime/engine/vision/Tower.h"
#include "runtime/plan/Placement.h"
#include "runtime/ranks/Ranks.h"
#include "runtime/support/Log.h"
#include "runtime/support/Memory.h"
#include "runtime/text/ChatTemplate.h"
#include "runtime/text/SpecialTokens.h"
#include "runtime/text/Tokenizer.h"

#include <bit>
#include <future>

namespace mlxcel::engine {
namespace {

/// Keeps every position, and a cache's bytes, far from overflow.
constexpr int64_t LongestContext = 1 << 24;

void checkSameVocabulary(const text::Tokenizer &model, const text::Tokenizer &drafter) {
  for (int32_t id = 0; id < std::min(model.size(), drafter.size()); ++id)
    if (model.piece(id) != drafter.piece(id) && !model.isControl(id))
      fail("the draft model has another vocabulary than the model: they differ at token {}", id);
}

ranks::Post postOf(int rank, std::span<const Checkpoint *const> checkpoints, const Path &bundle,
                   const LoadOptions &options) {
  if (options.cpuExpertLayers > 0 || options.cpuDenseLayers > 0 || options.expertCache ||
      options.cachedExperts)
    fail("a model that is split among GPUs cannot also keep weights on the CPU");
  ranks::Post post{rank, {}, bundle, gpuNamed(options.device), options.threads, options.gpuMemory};
  for (const Checkpoint *checkpoint : checkpoints)
    post.checkpoints.push_back(checkpoint->path());
  return post;
}

} // namespace

void followRank0(const LocatedModel &located, const LoadOptions &options, int rank) {
  const Checkpoint checkpoint(located.checkpoint);
  const DraftChoice draft = chooseDrafter(checkpoint, options.draft);
  ranks::follow(options.meeting,
                postOf(rank, draft.checkpoints(checkpoint), located.bundle, options));
}

Target targetFor(const Device &device, const LoadOptions &options) {
  Target target = device.target();
  if (!options.scheduleFor.empty())
    target = scheduleFor(namedTarget(options.scheduleFor), target);
  target.fuseRouting = options.fuseRouting.value_or(target.fuseRouting);
  return target;
}

struct Model::Parts {
  Parts(const LocatedModel &located, const LoadOptions &options);

  void obtainPlans(const Path &bundle, const LoadOptions &options);
  void obtainOwnPlan(const Path &bundle);
  void fitToGpu(const Path &bundle, const LoadOptions &options);
  state::MemoryOffer memoryOffer() const;
  state::MemoryWishes memoryWishes(const LoadOptions &options) const;
  void makeDrafter();
  Chat outline(const Json &request, PictureReader &pictures) const;
  void endPhase(const char *phase) { phases.push_back({phase, clock.lap()}); }

  Stopwatch clock;
  std::vector<LoadPhase> phases;
  std::string name;
  Checkpoint checkpoint;
  text::ChatTemplate chatTemplate;
  DraftChoice draft;
  DraftOptions draftOptions;
  std::vector<const Checkpoint *> checkpoints;
  std::unique_ptr<text::Tokenizer> tokenizer;
  std::optional<constraint::Compiler> grammars;
  ranks::Leader *leader = nullptr; // The device, if it is one of several.
  int localRanks = 1; // Each keeps its own part of what leaves the GPUs in this machine's memory.
  std::unique_ptr<Device> device;
  uint64_t claimedBytes = UINT64_MAX;
  CompileOptions compileOptions;
  int neededRows = 1; // Of a decode step. `compileOptions` may wish for more.
  Plan plan;
  std::optional<BundledSource> bundled;
  std::optional<Plan> smallModelPlan;
  Path mmproj;
  std::optional<TowerSource> towerSource;
  std::optional<Tower> tower;
  std::unique_ptr<Engine> engine;
  std::unique_ptr<Drafter> drafter;
};

Model::Parts::Parts(const LocatedModel &located, const LoadOptions &options)
    : name(located.name), checkpoint(located.checkpoint),
      chatTemplate(checkpoint, options.chatTemplateFile),
      draft(chooseDrafter(checkpoint, options.draft)), draftOptions(options.draft),
      checkpoints(draft.checkpoints(checkpoint)),
      mmproj(options.mmproj.empty() ? located.mmproj : options.mmproj) {
  if (options.slots < 1 || options.slots > kernels::MaxStepRows)
    fail("from 1 to {} sequences can run at once, not {}", kernels::MaxStepRows, options.slots);
  checkNamedMmproj(options.mmproj, checkpoint);
  auto reading =
      std::async(std::launch::async, [&] { return std::make_unique<text::Tokenizer>(checkpoint); });
  endPhase("checkpoint");

  localRanks = options.meeting.address.empty() ? options.meeting.ranks : 1;
  if (options.meeting.ranks > 1)
    device.reset(leader =
                     ranks::lead(options.meeting, postOf(0, checkpoints, located.bundle, options))
                         .release());
  else
    device = openDevice(options.device, options.threads, options.gpuMemory);
  endPhase("device");

  obtainPlans(located.bundle, options);
  endPhase("plan");

  const state::Budget budget = state::divideMemory(plan, memoryWishes(options), memoryOffer());
  engine = std::make_unique<Engine>(*device, plan, checkpoints, budget.capacity, budget.cache);
  towerSource.emplace(checkpoint, plan, compileOptions, mmproj, located.bundle);
  engine->setTower(tower.emplace(*device, *towerSource));
  engine->suppress(text::suppressedIds(checkpoint));
  const int context = engine->context();
  const int64_t own = plan.properties.at("context");

  note("{} on {}, context {}{}", name, device->description(), context,
       context > own                       ? fmt::format(" (the model was trained for {})", own)
       : context < own && !options.context ? fmt::format(" (its own {} does not fit)", own)
                                           : "");
  endPhase("weights");

  tokenizer = reading.get();
  grammars.emplace(*tokenizer, engine->vocabulary());
  endPhase("tokenizer");
  makeDrafter();
  if (drafter && options.draft.tree.value_or(false) &&
      !(drafter->branches() && engine->takesTrees()))
    note("note: this {} takes no tree, so the drafts are a chain",
         drafter->branches() ? "model" : "drafter");
  if (drafter)
    endPhase("drafter");
}

void Model::Parts::obtainPlans(const Path &bundle, const LoadOptions &options) {
  const Target target = targetFor(*device, options);
  const int neededDrafts = std::min(draft.most, UsualChainDrafts);
  neededRows = int(std::bit_ceil<unsigned>(std::max(options.slots, neededDrafts + 1)));
  // Every sequence drafts, as far as the widest step has rows.
  const int usefulRows = std::min(int(std::bit_ceil<unsigned>(options.slots * (draft.most + 1))),
                                  kernels::MaxStepRows);
  compileOptions = {.target = target,
                    .fuse = options.fuse,
                    .decodeRows = options.addsSlots ? kernels::MaxStepRows : usefulRows,
                    .tailRows = tailRowsFor(target),
                    .drafter = draft.network,
                    .cpuExpertLayers = target.isCuda() ? options.cpuExpertLayers.value_or(0) : 0,
                    .kvCache = options.kvCache,
                    .sequenceRows = sequenceRowsFor(draft.most),
                    .vision = visionOf(checkpoint, mmproj),
                    .cpuDenseLayers = target.isCuda() ? options.cpuDenseLayers.value_or(0) : 0,
                    .cachesExperts = options.cachedExperts
                                         ? target.isCuda()
                                         : options.expertCache && gainsByExpertCache(target),
                    .ranks = options.meeting.ranks};
  if (leader)
    leader->prepare(compileOptions, neededRows);
  obtainOwnPlan(bundle);
  if (options.draft.most && draft.most >= plan.contract.sequenceRows)
    note("note: the bundle verifies at most {} drafts a round, not {}",
         plan.contract.sequenceRows - 1, draft.most);
  if (draft.kind == DraftChoice::Kind::SmallModel) {
    const Checkpoint *const small = draft.checkpoint.get();
    CompileOptions forOneSequence = compileOptions;
    forOneSequence.decodeRows = std::min(usefulRows, compileOptions.sequenceRows);
    forOneSequence.tailRows = 1;
    forOneSequence.vision = Vision::None;
    forOneSequence.cpuDenseLayers = 0;
    forOneSequence.cachesExperts = false;
    forOneSequence.ranks = 1;
    smallModelPlan = obtainPlan({&small, 1}, forOneSequence).plan;
    smallModelPlan->dropLongPieces();
  }
  if (options.claimMemory)
    claimedBytes = options.claimMemory(*device, memoryWishes(options), memoryOffer());
  if (target.isCuda() && !leader)
    fitToGpu(bundle, options);
  if (options.trunkOnly)
    dropHostLaunches(plan);
}

void Model::Parts::obtainOwnPlan(const Path &bundle) {
  ObtainedPlan obtained = obtainPlan(checkpoints, compileOptions, bundle, neededRows);
  plan = std::move(obtained.plan);
  bundled = std::move(obtained.bundled);
}

state::MemoryOffer Model::Parts::memoryOffer() const {
  return {.deviceBytes = std::min(plannableBytes(*device), claimedBytes),
          .hostBytes = cpu::Machine().withinMemoryLimit(availableMemory()) / localRanks,
          .isShared = device->target().usesHostMemory(),
          .requiredBytes = [this](Capacity capacity) {
            const Capacity small = Engine::allocated({capacity.context, 1});
            return device->requiredBytes(plan, capacity) +
                   (smallModelPlan ? device->requiredBytes(*smallModelPlan, small) : 0);
          }};
}

state::MemoryWishes Model::Parts::memoryWishes(const LoadOptions &options) const {
  if (options.context && (*options.context < 1 || *options.context > LongestContext))
    fail("a context has from 1 to {} tokens, not {}", LongestContext, *options.context);
  const int own = int(std::clamp<int64_t>(plan.properties.at("context"), 1, LongestContext));
  return {.context = options.context.value_or(own),
          .mayCutContext = !options.context,
          .slots = options.slots,
          .stateBytes = options.stateMemory,
          .cacheRam =
              options.cacheRam ? std::optional(*options.cacheRam / localRanks) : std::nullopt,
          .mostSlots = options.addsSlots ? plan.mostRows(Entry::Kind::Generate, Mode::Decode) : 0};
}

void Model::Parts::fitToGpu(const Path &bundle, const LoadOptions &options) {
  const Fitting fitting{compileOptions,        plan,          [&] { obtainOwnPlan(bundle); },
                        memoryWishes(options), memoryOffer(), bundled.has_value()};
  if (compileOptions.cpuDenseLayers && !plan.properties.contains(DenseLayersProperty))
    note("note: the model has no dense MLP to keep on the CPU");
  if (compileOptions.cachesExperts && !expertCacheSizeOf(plan).experts)
    note("note: there is no expert cache: {}", compileOptions.cpuExpertLayers
                                                   ? "all experts are to stay on the CPU"
                                                   : "the model has no experts for it");
  if (options.cachedExperts)
    setExpertPlaces(plan, *options.cachedExperts);
  else if (expertCacheSizeOf(plan).experts)
    fitting.fillExpertCache();
  fitting.shortenPieces();
  // An integrated GPU has the CPU's memory, so nothing is gained by moving.
  const bool isChosen = options.cpuExpertLayers || options.cpuDenseLayers;
  if (!isChosen && !expertCacheSizeOf(plan).experts && !plan.target.sharesHostMemory)
    fitting.moveLayers();
}

void Model::Parts::makeDrafter() {
  if (draft.kind == DraftChoice::Kind::PromptLookup) {
    drafter = std::make_unique<PromptLookup>();
  } else if (draft.kind == DraftChoice::Kind::Network) {
    drafter = std::make_unique<NetworkDrafter>(*engine);
  } else if (draft.kind == DraftChoice::Kind::SmallModel) {
    const Checkpoint *const small = draft.checkpoint.get();
    checkSameVocabulary(*tokenizer, text::Tokenizer(*small));
    drafter = std::make_unique<ModelDrafter>(std::make_unique<Engine>(
        *device, *smallModelPlan, std::span(&small, 1), Capacity{engine->context(), 1}));
  }
}

Model::Model(const LocatedModel &located, const LoadOptions &options)
    : parts(std::make_unique<Parts>(located, options)) {}

Model::Model(std::string_view model, const LoadOptions &options)
    : Model(locateModel(model), options) {}

Model::~Model() = default;

const std::string &Model::name() const { return parts->name; }
const Checkpoint &Model::checkpoint() const { return parts->checkpoint; }
std::span<const Checkpoint *const> Model::checkpoints() const { return parts->checkpoints; }
const CompileOptions &Model::compileOptions() const { return parts->compileOptions; }
const std::optional<BundledSource> &Model::bundledSource() const { return parts->bundled; }
const text::Tokenizer &Model::tokenizer() const { return *parts->tokenizer; }
const text::ChatTemplate &Model::chatTemplate() const { return parts->chatTemplate; }
const constraint::Compiler &Model::grammars() const { return *parts->grammars; }
Device &Model::device() { return *parts->device; }
Engine &Model::engine() { return *parts->engine; }
Tower &Model::tower() { return *parts->tower; }
const std::vector<LoadPhase> &Model::phases() const { return parts->phases; }

Model::Chat Model::Parts::outline(const Json &request, PictureReader &pictures) const {
  Chat chat{chatTemplate.prompt(request, *tokenizer, &pictures)};
  chat.prompt = {chat.written.tokens, chat.written.boundaries};
  pictures.addTo(chat.prompt, *tokenizer);
  return chat;
}

std::vector<int32_t> Model::tokensOfChat(const Json &request) const {
  PictureReader pictures(*parts->towerSource);
  return parts->outline(request, pictures).prompt.tokens;
}

Model::Chat Model::readChat(const Json &request) const {
  PictureReader pictures(*parts->towerSource);
  Chat chat = parts->outline(request, pictures);
  if (std::ssize(chat.prompt.tokens) > parts->engine->context())
    return chat;
  pictures.decode(chat.prompt.pictures);
  // Compiled here, so that other sequences do not wait for it.
  for (const Picture &picture : chat.prompt.pictures) {
    const int block = parts->towerSource->recipe().block;
    parts->towerSource->planFor(picture.rows * picture.columns * block * block);
  }
  return chat;
}

SchedulerOptions Model::schedulerOptions(const PrefixCacheOptions &prefixes) const {
  return {prefixes, parts->drafter.get(), parts->draft.most, parts->draftOptions.adaptive,
          parts->draftOptions.allowsTrees()};
}

std::unique_ptr<Scheduler> Model::makeScheduler(const PrefixCacheOptions &prefixes) {
  return std::make_unique<Scheduler>(engine(), tokenizer(), schedulerOptions(prefixes));
}

} // namespace mlxcel::engine
