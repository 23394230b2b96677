// Lays out kernels/cuda/Matvec.h: blocks among the parts, warps among a part's terms, and shared
// memory among the inputs, the sums and the rings.
#include "codegen/cuda/Matvec.h"

#include "codegen/cuda/InputRecord.h"
#include "codegen/cuda/Schedules.h"
#include "kernels/common/Slabs.h"
#include "runtime/plan/DeviceLayout.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <numeric>

namespace mlxcel::cuda {
namespace {

using kernels::ceilDiv;
using kernels::roundUp;
using kernels::TileRows;

/// More results than this in one block, and the grid grows instead.
constexpr int MaxPartialsBytes = 16 << 10;
constexpr int FewestWarps = 2;
constexpr int StaticSharedBytes = 1536;

struct TermWork {
  int slabBytes, slabsPerTile;
  int matrices; // Whose products are added. No task spans two.
  int firstWarp = 0, warps = 1, split = 1;

  int64_t tileBytes() const { return int64_t(slabBytes) * slabsPerTile; }
};

struct PartWork {
  std::vector<TermWork> terms;
  int runColumns, tiles;
  int blocks = 1;

  int tilesPerBlock() const { return ceilDiv(tiles, blocks); }
  int64_t tileBytes() const {
    return std::accumulate(
        terms.begin(), terms.end(), int64_t(0),
        [](int64_t sum, const TermWork &term) { return sum + term.tileBytes(); });
  }
  int64_t blockBytes() const { return tilesPerBlock() * tileBytes(); }
  int partialsBytes(const TermWork &term, int rows) const {
    return tilesPerBlock() * term.split * rows * TileRows * int(sizeof(float));
  }
};

TermWork workOf(const MatmulTerm &term, int chosen) {
  const TileSlabs slabs(term);
  const int matrices = term.routing == Routed::Summed ? chosen : 1;
  return {slabs.bytes, slabs.count * matrices, matrices};
}

PartWork workOf(const MatmulPart &part, int chosen, int warps) {
  PartWork work{.runColumns = part.terms.front().rows};
  for (const MatmulTerm &term : part.terms) {
    if (term.rows != work.runColumns && (term.rows % TileRows || work.runColumns % TileRows))
      fail("an epilogue can join results of {} and {} rows only in whole tiles", term.rows,
           work.runColumns);
    work.terms.push_back(workOf(term, chosen));
  }
  work.tiles = part.epilogue.width / work.runColumns * ceilDiv(work.runColumns, TileRows);
  if (int(work.terms.size()) > warps)
    fail("{} warps cannot multiply {} matrices at once", warps, work.terms.size());

  for (int spare = warps - int(work.terms.size()); spare > 0; --spare)
    ++std::ranges::max_element(work.terms, {}, [](const TermWork &term) {
        return double(term.tileBytes()) / term.warps;
      })->warps;
  for (size_t t = 1; t < work.terms.size(); ++t)
    work.terms[t].firstWarp = work.terms[t - 1].firstWarp + work.terms[t - 1].warps;
  return work;
}

/// Gives each next block to the part whose blocks have the most to read.
void shareBlocks(std::vector<PartWork> &parts, int blocks) {
  for (PartWork &part : parts)
    part.blocks = 1;
  for (int spare = blocks - int(parts.size()); spare > 0; --spare) {
    ++std::ranges::max_element(parts, {}, [](const PartWork &part) {
        return part.tilesPerBlock() > 1 ? part.blockBytes() : 0;
      })->blocks;
  }
  for (PartWork &part : parts)
    part.blocks = ceilDiv(part.tiles, part.tilesPerBlock());
}

/// Blocks start in order, as their predecessor's leave. So those with the most to read, such as a
/// router's, come first in the grid.
std::vector<int> heaviestFirst(const std::vector<PartWork> &parts) {
  std::vector<int> order(parts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int p) { return std::pair(-parts[p].blockBytes(), p); });
  return order;
}

/// The split that gives the busiest warp least to do. Ending a task costs it a part of a slab. A
/// matmul of many rows pays far more for that, and tasks of unequal length take more arithmetic, so
/// both short and unequal tasks must win clearly.
int bestSplit(const TermWork &term, int tiles) {
  const auto cost = [&](int split) {
    constexpr double Ending = 0.25, Handicap = 1.2;
    const int slabs = ceilDiv(term.slabsPerTile, split);
    return ceilDiv(tiles * split, term.warps) * (slabs + Ending) * (slabs < 3 ? Handicap : 1) *
           (term.slabsPerTile % split ? Handicap : 1);
  };
  int best = term.matrices;
  for (int split = best; split <= std::min(term.slabsPerTile, 32); split += term.matrices)
    if (cost(split) < cost(best))
      best = split;
  return best;
}

struct Block {
  int warps;        // They set the order of summation, so a kernel keeps them at every row count.
  bool holdsInputs; // In shared memory. Otherwise it reads them from the scratch.
  int resident;     // How many blocks share a multiprocessor.
};

class Layout {
public:
  Layout(const MatmulShape &shape, const ScheduleRequest &request, int allRows, Block block)
      : block(block), shape(shape), request(request), inputs(shape, 32 * block.warps),
        rows(shape.chosen ? 1 : allRows), rowGroups(allRows / rows) {
    const auto [warps, holdsInputs, resident] = block;
    for (const MatmulPart &part : shape.parts)
      parts.push_back(workOf(part, shape.chosen, warps));

    // Splits set the order of summation, so they come from one row's grid whatever the rows.
    shareBlocks(parts, request.target.multiprocessors * request.tile("blocks", 1, 8));
    for (PartWork &part : parts)
      for (TermWork &term : part.terms)
        term.split = bestSplit(term, part.tilesPerBlock());
    const int share = std::max(request.target.multiprocessors * resident / rowGroups, 1);
    int waves = 1;
    do
      shareBlocks(parts, share * waves++);
    while (std::ranges::any_of(parts, [&](const PartWork &part) {
      return part.tilesPerBlock() > 1 && partialsBytes(part) > MaxPartialsBytes;
    }));

    partDeclarations.resize(parts.size());
    for (const int part : heaviestFirst(parts)) {
      cursor = holdsInputs ? roundUp(rows * inputs.bytes, 128) : 0;
      placePart(part);
      sharedBytes = std::max(sharedBytes, cursor);
    }
  }

  bool fits() const { return sharedBytes <= sharedLimit(); }

  OrderOfSums order() const {
    OrderOfSums order{inputs.threads};
    for (const PartWork &part : parts)
      for (const TermWork &term : part.terms)
        order.splits.push_back(term.split);
    return order;
  }

  Schedule schedule() const {
    Schedule schedule{
        .includes = {"kernels/cuda/Matvec.h"},
        .declarations = fmt::format(
            "{}{}struct Tile {{\n{}  static constexpr int Rows = {}, RowGroups = {};\n"
            "  static constexpr bool HoldsInputs = {}, FillsEarly = {};\n  using Parts "
            "= {};\n}};\n",
            inputs.declarations, join(partDeclarations, ""), inputs.tileMembers(), rows, rowGroups,
            block.holdsInputs, fillsEarly(), numberedList("PartTile", parts.size()))};
    const bool stagesApart = rows > 1 || !block.holdsInputs;
    if (stagesApart) {
      schedule.scratchBytes = uint64_t(rows) * rowGroups * inputs.bytes;
      schedule.phases.push_back(inputs.stagingPhase("matmul::stageApart<Shape, Tile>(args);"));
    }
    schedule.phases.push_back({.call = "matmul::Matvec<Shape, Tile>::run(args);",
                               .grid = {Extent{gridBlocks}, Extent{rowGroups}},
                               .threads = inputs.threads,
                               .sharedBytes = sharedBytes,
                               .blocksPerMultiprocessor = residentBlocks(stagesApart)});
    return schedule;
  }

  const Block block;

private:
  /// Whether the rings are filled before the wait: see kernels/cuda/Matvec.h. That pays where
  /// blocks can start well before it, or have so little to copy that their inputs are not held up.
  bool fillsEarly() const {
    constexpr int64_t LittleBytes = 40 << 10; // For each multiprocessor.
    if (rows * rowGroups > 1 || !block.holdsInputs)
      return true;
    if (!request.target.dependentLaunch)
      return false;
    int64_t bytes = 0;
    for (const PartWork &part : parts)
      bytes += part.tiles * part.tileBytes() / request.target.multiprocessors;
    return block.resident == 1 || (!shape.chosen && bytes <= LittleBytes);
  }

  /// Half the registers let the next kernel start early, but would not hold the sums of four rows.
  int residentBlocks(bool stagesApart) const {
    return !stagesApart ? inputs.residentBlocks() : rows < 4 ? 32 / block.warps : block.resident;
  }

  int sharedLimit() const {
    return sharedBytesOf(request.target, block.resident) - StaticSharedBytes -
           (shape.topK ? 8 * shape.topK->input.width : 0);
  }

  int partialsBytes(const PartWork &part) const {
    int bytes = 0;
    for (const TermWork &term : part.terms)
      bytes += part.partialsBytes(term, rows);
    return bytes;
  }

  int allocate(int bytes) {
    const int offset = cursor;
    cursor += roundUp(bytes, 128);
    return offset;
  }

  void placePart(int index) {
    const PartWork &part = parts[index];
    const int room = sharedLimit() - cursor - partialsBytes(part) - 256 * int(part.terms.size());
    const int ring = std::min((request.tile("ring", 1, 1024) << 10) * request.tile("blocks", 1, 8) /
                                  block.resident,
                              room);
    const std::string stem = fmt::format("TermTile{}_", index);
    std::string &declarations = partDeclarations[index];
    for (size_t t = 0; t < part.terms.size(); ++t) {
      const TermWork &term = part.terms[t];
      const int most = ceilDiv(part.tilesPerBlock() * term.split, term.warps) *
                       ceilDiv(term.slabsPerTile, term.split);
      const int depth = std::min(most, std::max(ring / block.warps / term.slabBytes, 2));
      declarations +=
          constantsStruct(stem + std::to_string(t),
                          {{"FirstWarp", term.firstWarp},
                           {"Warps", term.warps},
                           {"Split", term.split},
                           {"Depth", depth},
                           {"Resident", depth == most},
                           {"PartialsOffset", allocate(part.partialsBytes(term, rows))},
                           {"RingOffset", allocate(term.warps * depth * term.slabBytes)}});
    }
    declarations += fmt::format("struct PartTile{} {{\n  static constexpr int FirstBlock = {}, "
                                "Blocks = {}, Tiles = {}, RunColumns = {};\n"
                                "  using Terms = {};\n}};\n",
                                index, gridBlocks, part.blocks, part.tiles, part.runColumns,
                                numberedList(stem, part.terms.size()));
    gridBlocks += part.blocks;
  }

  const MatmulShape &shape;
  const ScheduleRequest &request;
  InputRecord inputs;
  int rows, rowGroups; // Rows choose different experts, so with those each is a group.
  std::vector<PartWork> parts;

  std::vector<std::string> partDeclarations;
  int cursor = 0, sharedBytes = 0, gridBlocks = 0;
};

/// A wide input leaves room for fewer rings, and a wider one stays out of shared memory.
Layout oneRowLayout(const MatmulShape &shape, const ScheduleRequest &request) {
  const int most = request.tile("warps", 1, 32);
  int fewest = FewestWarps;
  for (const MatmulPart &part : shape.parts)
    fewest = std::max(fewest, int(part.terms.size()));
  for (const bool holdsInputs : {true, false})
    for (int warps = most; warps >= std::min(most, fewest); warps /= 2)
      for (int resident = request.tile("blocks", 1, 8); resident >= 1; resident /= 2)
        if (Layout layout(shape, request, 1, {warps, holdsInputs, resident}); layout.fits())
          return layout;
  fail("its weights' rings do not fit the {} bytes of shared memory of {}",
       request.target.sharedBytesPerBlock, request.target.name);
}

} // namespace

TileSlabs::TileSlabs(const MatmulTerm &term)
    : columns(term.format.isFloat()
                  ? kernels::FloatPitch
                  : slabLayout(term.format, term.columns).stepsPerSlab() * kernels::StepColumns) {
  count = ceilDiv(term.columns, columns);
  bytes = int(deviceTileBytes(term.format, term.columns)) / count;
}

OrderOfSums orderOfSums(const MatmulShape &shape, const ScheduleRequest &request) {
  return oneRowLayout(shape, request).order();
}

std::optional<Schedule> scheduleMatvec(const MatmulShape &shape, const ScheduleRequest &request) {
  for (Block block = oneRowLayout(shape, request).block; block.resident >= 1; block.resident /= 2)
    if (const Layout layout(shape, request, request.rows, block);
        layout.fits() && (block.holdsInputs || request.rows == 1))
      return layout.schedule();
  return {};
}

} // namespace mlxcel::cuda
