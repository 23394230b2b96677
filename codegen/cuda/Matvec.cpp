// Lays out kernels/cuda/Matvec.h: blocks among the parts, warps among a part's terms, and shared
// memory among the inputs, the sums and the rings.
#include "codegen/cuda/Schedules.h"

#include "kernels/common/Slabs.h"
#include "runtime/checkpoint/Chunks.h"
#include "runtime/plan/DeviceLayout.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <numeric>

namespace mlxcel::cuda {
namespace {

using kernels::ceilDiv;
using kernels::roundUp;
using kernels::TileRows;

/// More results than this in one block, and the grid grows instead.
constexpr int MaxPartialsBytes = 16 << 10;
/// A thread's registers for loaded input, of the 64 that let two blocks share a multiprocessor.
constexpr int InputRegisters = 32;
constexpr int FewestWarps = 2;
constexpr int StaticSharedBytes = 1536;

struct TermWork {
  int slabBytes, slabsPerTile;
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
  int partialsBytes(const TermWork &term, int rows) const {
    return tilesPerBlock() * term.split * rows * TileRows * int(sizeof(float));
  }
};

TermWork workOf(const MatmulTerm &term, int chosen) {
  const int slabs = term.format.isFloat() ? ceilDiv(term.columns, kernels::FloatPitch)
                                          : slabLayout(term.format, term.columns).slabsPerTile();
  return {int(deviceTileBytes(term.format, term.columns)) / slabs,
          slabs * (term.routing == Routed::Summed ? chosen : 1)};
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
        return part.tilesPerBlock() > 1 ? part.tilesPerBlock() * part.tileBytes() : 0;
      })->blocks;
  }
  for (PartWork &part : parts)
    part.blocks = ceilDiv(part.tiles, part.tilesPerBlock());
}

/// The split that gives the busiest warp least to do. Ending a task costs a part of a slab.
int bestSplit(const TermWork &term, int tiles) {
  const auto cost = [&](int split) {
    return ceilDiv(tiles * split, term.warps) * (term.slabsPerTile / split * 4 + 1);
  };
  int best = 1;
  for (int split = 2; split <= std::min(term.slabsPerTile, 32); ++split)
    if (term.slabsPerTile % split == 0 && cost(split) < cost(best))
      best = split;
  return best;
}

struct Block {
  int warps;        // They set the order of summation, so a kernel keeps them at every row count.
  bool holdsInputs; // In shared memory. Otherwise it reads them from the scratch.
  int rows = 1;     // Of the request's, how many go through it together: a group.
  int resident = 1; // How many blocks share a multiprocessor.
  /// The groups divide the multiprocessors among them, so each block has more results to hold.
  /// Otherwise each group has a whole grid, and they take turns.
  bool groupsRunTogether = true;
};

class Layout {
public:
  Layout(const MatmulShape &shape, const ScheduleRequest &request, Block block)
      : shape(shape), request(request), rows(block.rows), resident(block.resident),
        warps(block.warps), holdsInputs(block.holdsInputs) {
    for (const MatmulPart &part : shape.parts)
      parts.push_back(workOf(part, shape.chosen, warps));

    // Splits set the order of summation, so they come from one row's grid whatever the rows.
    shareBlocks(parts, request.target.multiprocessors * request.tile("blocks", 1, 8));
    for (PartWork &part : parts)
      for (TermWork &term : part.terms)
        term.split = bestSplit(term, part.tilesPerBlock());
    const int groups = block.groupsRunTogether ? rowGroups() : 1;
    const int share = std::max(request.target.multiprocessors * resident / groups, 1);
    int waves = 1;
    do
      shareBlocks(parts, share * waves++);
    while (std::ranges::any_of(parts, [&](const PartWork &part) {
      return part.tilesPerBlock() > 1 && partialsBytes(part) > MaxPartialsBytes;
    }));

    for (size_t i = 0; i < shape.inputs.size(); ++i)
      placeInput(int(i));
    inputsBytes = cursor;
    for (size_t p = 0; p < parts.size(); ++p) {
      cursor = holdsInputs ? inputsBytes : 0;
      placePart(int(p));
      sharedBytes = std::max(sharedBytes, cursor);
    }
  }

  bool fits() const { return sharedBytes <= sharedLimit(); }

  Schedule schedule() const {
    const int threads = 32 * warps;
    const bool apart = rows > 1 || !holdsInputs;
    const auto residentBlocks = [&](bool stages) {
      return std::max((stages && needsManyRegisters ? 512 : 1024) / threads, 1);
    };
    Schedule schedule{.includes = {"kernels/cuda/Matvec.h"}, .declarations = declarations};
    schedule.declarations +=
        fmt::format("struct Tile {{\n  static constexpr int Threads = {}, Rows = {}, RowGroups = "
                    "{}, ApartBytes = {};\n  static constexpr bool HoldsInputs = {};\n"
                    "  using Inputs = List<{}>;\n  using Parts = List<{}>;\n}};\n",
                    threads, rows, rowGroups(), apart ? inputsBytes : 0, holdsInputs,
                    numbered("InputTile", shape.inputs.size()), numbered("PartTile", parts.size()));
    if (apart) {
      schedule.scratchBytes = uint64_t(rowGroups()) * inputsBytes;
      schedule.phases.push_back({.suffix = "inputs",
                                 .call = "Matvec<Shape, Tile>::stageApart(args);",
                                 .grid = {Extent{request.rows}},
                                 .threads = threads,
                                 .blocksPerMultiprocessor = residentBlocks(true)});
    }
    schedule.phases.push_back({.call = "Matvec<Shape, Tile>::run(args);",
                               .grid = {Extent{gridBlocks}, Extent{rowGroups()}},
                               .threads = threads,
                               .sharedBytes = sharedBytes,
                               .blocksPerMultiprocessor = residentBlocks(!apart)});
    return schedule;
  }

private:
  int sharedLimit() const {
    const Target &target = request.target;
    const int reserved = target.sharedBytesPerMultiprocessor - target.sharedBytesPerBlock;
    return target.sharedBytesPerMultiprocessor / resident - reserved - StaticSharedBytes -
           (shape.topK ? 8 * shape.topK->input.width : 0);
  }
  int rowGroups() const { return request.rows / rows; }

  static std::string numbered(const std::string &stem, size_t count) {
    std::string list;
    for (size_t i = 0; i < count; ++i)
      list += fmt::format("{}{}{}", i ? ", " : "", stem, i);
    return list;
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

  void placeInput(int index) {
    const HookShape &hook = shape.inputs[index];
    bool codes = false, floats = false, halfSums = false;
    int slices = 1;
    for (const MatmulPart &part : shape.parts)
      for (const MatmulTerm &term : part.terms)
        if (term.input == index) {
          (term.format.multipliesFloats() ? floats : codes) = true;
          halfSums |= !term.format.isFloat() && chunkShape(term.format).halfScales;
          slices = std::max(slices, hook.width / term.columns);
        }
    const int padded = slices * roundUp(hook.width / slices, kernels::StepColumns);
    // Two rows are read at once, so a pitch moves the next row to other banks.
    const int codesPitch = 2 * padded + 64,
              metaPitch = roundUp(padded / 32 * (halfSums ? 16 : 8), 128) + 64;
    const int floatsPitch =
        slices * roundUp(hook.width / slices, kernels::FloatPitch) * int(sizeof(float));

    // A reduction over the row needs all of it in registers. Otherwise it goes in passes.
    const int round = 4 * 32 * warps, reads = std::max(hook.reads, 1);
    const int budget = InputRegisters / int(shape.inputs.size());
    const int pass = hook.span == hook.width
                         ? hook.width
                         : std::min(hook.width, round * std::max(budget / (4 * reads), 1));
    needsManyRegisters |= ceilDiv(pass, round) * 4 * reads > budget;

    declarations += constantsStruct(
        fmt::format("InputTile{}", index),
        {{"Rows", rows},
         {"Slices", slices},
         {"PassColumns", pass},
         {"HalfSums", halfSums},
         {"CodesOffset",
          codes ? allocate(rows == 1 ? padded : roundUp(rows, 4) / 2 * codesPitch) : -1},
         {"CodesPitch", codesPitch},
         {"MetaOffset", codes ? allocate(rows * metaPitch) : -1},
         {"MetaPitch", metaPitch},
         {"FloatsOffset", floats ? allocate(rows * floatsPitch) : -1}});
  }

  void placePart(int index) {
    const PartWork &part = parts[index];
    const int room = sharedLimit() - cursor - partialsBytes(part) - 256 * int(part.terms.size());
    const int ring = std::min(
        (request.tile("ring", 1, 1024) << 10) * request.tile("blocks", 1, 8) / resident, room);
    const std::string stem = fmt::format("TermTile{}_", index);
    for (size_t t = 0; t < part.terms.size(); ++t) {
      const TermWork &term = part.terms[t];
      const int most =
          ceilDiv(part.tilesPerBlock() * term.split, term.warps) * term.slabsPerTile / term.split;
      const int depth = std::min(most, std::max(ring / warps / term.slabBytes, 2));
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
                                "  using Terms = List<{}>;\n}};\n",
                                index, gridBlocks, part.blocks, part.tiles, part.runColumns,
                                numbered(stem, part.terms.size()));
    gridBlocks += part.blocks;
  }

  const MatmulShape &shape;
  const ScheduleRequest &request;
  int rows, resident, warps;
  bool holdsInputs;
  std::vector<PartWork> parts;

  std::string declarations;
  int cursor = 0, inputsBytes = 0, sharedBytes = 0, gridBlocks = 0;
  bool needsManyRegisters = false;
};

/// The block that fits one row. A wide input leaves room for fewer rings, and a wider one stays out
/// of shared memory.
Block oneRowBlock(const MatmulShape &shape, const ScheduleRequest &request) {
  const ScheduleRequest oneRow{request.target, request.tiles};
  const int most = request.tile("warps", 1, 32);
  int fewest = FewestWarps;
  for (const MatmulPart &part : shape.parts)
    fewest = std::max(fewest, int(part.terms.size()));
  for (const bool holdsInputs : {true, false})
    for (int warps = most; warps >= std::min(most, fewest); warps /= 2)
      if (Layout(shape, oneRow, {warps, holdsInputs}).fits())
        return {warps, holdsInputs};
  fail("its weights' rings do not fit the {} bytes of shared memory of {}",
       request.target.sharedBytesPerBlock, request.target.name);
}

} // namespace

Schedule scheduleMatvec(const MatmulShape &shape, const ScheduleRequest &request) {
  Block oneRow = oneRowBlock(shape, request);
  // More rows have more inputs and more sums to hold. The warps must stay, so the groups shrink,
  // and then the inputs leave shared memory.
  for (const bool holdsInputs : {oneRow.holdsInputs, false})
    // Rows choose different experts, so they share no weights.
    for (int rows = shape.chosen ? 1 : request.rows; rows >= 1; rows /= 2)
      for (int resident = request.tile("blocks", 1, 8); resident >= 1; resident /= 2)
        if (const Layout layout(shape, request, {oneRow.warps, holdsInputs, rows, resident});
            layout.fits())
          return layout.schedule();
  // The rings alone nearly fill it. This has one row's very layout, and so it always fits.
  oneRow.groupsRunTogether = false;
  return Layout(shape, request, oneRow).schedule();
}

} // namespace mlxcel::cuda
