// Lays out kernels/cuda/Matmul.h: a block's share of each term, the blocks among the terms, and the
// scratch among the rows' records and the sums.
#include "codegen/cuda/InputRecord.h"
#include "codegen/cuda/JobList.h"
#include "codegen/cuda/Matvec.h"
#include "codegen/cuda/Schedules.h"
#include "kernels/common/Slabs.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace mlxcel::cuda {
namespace {

using kernels::ceilDiv;
using kernels::roundUp;
using kernels::TileRows;

constexpr int MostWarpRows = 32, MostBlockRows = 64, StripTiles = 16, MostStages = 12;

/// One way to spread a kernel over the GPU.
struct Occupancy {
  int resident, warps; // The blocks on a multiprocessor, and each one's warps that multiply.
  int warpTiles;       // At most.
  int fetchers = 0;    // More warps, which only fetch.
};

/// Beside fetchers a warp has registers for four tiles of so many rows, or for two of more.
constexpr int RowsBesideFetchers = 16;

/// The rows of a block, before shared memory has its say.
int blockRowsOf(const MatmulShape &shape, const MatmulTerm &term, int rows) {
  const bool isRouted = term.routing != Routed::No;
  // Routing is uneven, so a group has room for twice an expert's share.
  const int wanted = isRouted ? ceilDiv(2 * rows * shape.chosen, term.experts) : rows;
  return std::clamp(int(std::bit_ceil(unsigned(std::min(wanted, rows)))), 8,
                    isRouted ? MostWarpRows : MostBlockRows);
}

/// How one term's blocks work.
class TermWork {
public:
  TermWork(const MatmulShape &shape, const MatmulTerm &term, const InputRecord &inputs, int split,
           int rows)
      : term(term), slabs(term), split(split), rows(rows), chosen(shape.chosen),
        blockRows(blockRowsOf(shape, term, rows)) {
    // The padding puts the rows that a warp reads at once in different banks.
    if (term.format.multipliesFloats())
      rowPitch = 4 * slabs.columns + (slabs.bytes == 2 * TileRows * slabs.columns ? 16 : 64);
    else
      rowPitch = slabs.columns + slabs.columns / 32 * inputs.noteBytes(term.input) + 16;
  }

  /// Narrower strips come first, since fewer rows mean that several blocks read each weight.
  void fit(const Occupancy &occupancy, int room) {
    const int warps = occupancy.warps;
    const int mostWarpTiles =
        occupancy.fetchers && warpRows() > RowsBesideFetchers ? 2 : occupancy.warpTiles;
    firstFetcher = occupancy.fetchers ? warps : 0;
    blockTiles = std::min(StripTiles, warps / rowWarps() * mostWarpTiles);
    while (blockTiles / 2 >= std::max(ceilDiv(term.rows, TileRows), 2))
      blockTiles /= 2;
    // A strip has one slice of the input.
    while (term.heads > 1 && term.rows / term.heads % (blockTiles * TileRows))
      blockTiles /= 2;
    while (2 * stageBytes() + groupsBytes() > room) {
      if (blockTiles > (blockRows > 8 ? StripTiles / 2 : 2))
        blockTiles /= 2;
      else if (blockRows > 8)
        blockRows /= 2;
      else
        fail("{} rows and {} experts do not fit {} bytes of shared memory", rows, term.experts,
             room);
    }
    warpTiles = std::max(blockTiles * rowWarps() / warps, 2);
    depth = std::min((room - groupsBytes()) / stageBytes(), MostStages);
    blocks = rowGroups();
  }

  int rowGroups() const { return isRouted() ? 1 : ceilDiv(rows, blockRows); }
  int sharedBytes() const { return depth * stageBytes() + groupsBytes(); }

  /// Whether more blocks would have anything to do.
  bool isDivisible() const { return blocks / rowGroups() < units(); }

  /// What its busiest block has to do. A warp spends as long on its weights as on 12 rows, and
  /// on its inputs as on half a tile.
  double cost() const {
    const double perUnit = double(slabs.count) / (term.routing == Routed::Each ? 1 : tasks());
    const double share = double(units()) * rowGroups() / blocks;
    return (isRouted() ? std::max(share, 1.0) : std::ceil(share)) * perUnit * (warpTiles + 0.5) *
           (12 + warpRows()) * (slabs.columns + slabs.bytes / 4.0);
  }

  /// Its tile, as a struct of constants. It takes its room in the schedule's scratch.
  std::string declare(const std::string &name, const ScheduledPhase &phase, int recordBytes,
                      Schedule &schedule) {
    const auto floats = [&](int64_t count) { return reserveScratch(schedule, 4 * count); };
    sumsOffset = floats(int64_t(roundUp(rows, blockRows)) * pitch());
    const int64_t looseOffset =
        floats(isRouted() ? 0 : int64_t(blocks) * split * blockRows * blockTiles * TileRows);
    return constantsStruct(name, {{"FirstBlock", phase.grid[0].base},
                                  {"Blocks", blocks},
                                  {"Threads", phase.threads},
                                  {"FirstFetcher", firstFetcher},
                                  {"Split", split},
                                  {"Rows", rows},
                                  {"BlockRows", blockRows},
                                  {"BlockTiles", blockTiles},
                                  {"WarpRows", warpRows()},
                                  {"WarpTiles", warpTiles},
                                  {"Depth", depth},
                                  {"RowPitch", rowPitch},
                                  {"RecordBytes", recordBytes},
                                  {"GroupsOffset", int64_t(depth) * stageBytes()},
                                  {"GroupsBytes", groupsBytes()},
                                  {"SumsOffset", sumsOffset},
                                  {"LooseOffset", looseOffset}});
  }

  /// The type through which an epilogue reads the results.
  std::string reader(size_t index) const {
    if (!isRouted())
      return fmt::format("matmul::DenseDivision<Term{0}, TermTile{0}>", index);
    return storedSums(term, sumsOffset, pitch(), split);
  }

  int blocks = 1;

private:
  bool isRouted() const { return term.routing != Routed::No; }
  int rowWarps() const { return ceilDiv(blockRows, MostWarpRows); }
  int warpRows() const { return blockRows / rowWarps(); }
  int stageBytes() const { return blockTiles * slabs.bytes + blockRows * rowPitch; }

  int groupsBytes() const {
    if (!isRouted())
      return 0;
    const int groups = kernels::mostExpertGroups(rows * chosen, term.experts, blockRows);
    return groups * (4 + 2 * blockRows) + roundUp(term.experts, 32) * (5 + 4 * ceilDiv(rows, 32));
  }

  /// Of one matrix.
  int tasks() const { return split / (term.routing == Routed::Summed ? chosen : 1); }
  /// The sums of one row.
  int pitch() const {
    return term.rows * (term.routing == Routed::Summed ? split : isRouted() ? chosen : 1);
  }

  /// The pieces that blocks share out. For experts, as many as even routing gives.
  int units() const {
    const int strips = ceilDiv(term.rows, blockTiles * TileRows);
    if (!isRouted())
      return strips * split;
    const double unchosen = std::pow(1 - double(chosen) / term.experts, rows);
    const int groups =
        std::max(int(std::ceil(term.experts * (1 - unchosen))), rows * chosen / blockRows);
    return groups * strips * (term.routing == Routed::Summed ? tasks() : 1);
  }

  const MatmulTerm &term;
  TileSlabs slabs;
  int split, rows, chosen, blockRows;
  int rowPitch, blockTiles = 0, warpTiles = 0, depth = 0, firstFetcher = 0;
  int64_t sumsOffset = 0;
};

/// Gives each next block to the term whose blocks have the most to do.
void shareBlocks(std::vector<TermWork> &terms, int blocks) {
  for (const TermWork &term : terms)
    blocks -= term.blocks;
  for (;;) {
    TermWork &busiest = *std::ranges::max_element(
        terms, {}, [](const TermWork &term) { return term.isDivisible() ? term.cost() : 0; });
    blocks -= busiest.rowGroups();
    if (blocks < 0 || !busiest.isDivisible())
      return;
    busiest.blocks += busiest.rowGroups();
  }
}

/// Whether the weights that matter, which are the experts' if there are any, meet so few rows that
/// registers are left for fetchers.
bool leavesRoomForFetchers(const MatmulShape &shape, int rows) {
  for (const MatmulPart &part : shape.parts)
    for (const MatmulTerm &term : part.terms)
      if ((term.routing != Routed::No || !shape.chosen) &&
          blockRowsOf(shape, term, rows) > RowsBesideFetchers)
        return false;
  return rows <= MostBlockRows;
}

/// A warp's sums take up to half of a thread's 255 registers, so a multiprocessor holds 8 warps, or
/// more with fewer sums. Blocks fill each other's gaps, if each has a ring and a whole strip. Four
/// tiles share the loads of inputs better than two, but spill a few registers at 32 rows a warp.
/// That is worth it only where arithmetic is the limit.
std::vector<Occupancy> occupanciesOf(const MatmulShape &shape, const ScheduleRequest &request) {
  constexpr int DeepRingBytes = 96 << 10;
  const bool hasFewRows = shape.chosen > 0 || request.rows <= MostWarpRows;
  const bool hasTwoRings = hasFewRows && sharedBytesOf(request.target, 2) >= DeepRingBytes;
  const Occupancy wide = hasTwoRings ? Occupancy{2, 4, 4} : Occupancy{1, 8, 4};
  const Occupancy narrow = hasTwoRings ? Occupancy{3, 4, 2} : Occupancy{1, 8, 2};
  if (!request.target.hasFastMemory())
    return {{wide.resident, wide.warps, 2}};
  if (hasTwoRings && leavesRoomForFetchers(shape, request.rows))
    return {{wide.resident, wide.warps, wide.warpTiles, /*fetchers=*/2}};
  return shape.chosen ? std::vector{wide} : std::vector{wide, narrow};
}

/// The terms of a kernel, with the blocks shared out among them.
struct Division {
  Occupancy occupancy;
  std::vector<TermWork> terms;
  double cost = 0; // Of the busiest multiprocessor.

  Division(const MatmulShape &shape, const ScheduleRequest &request, const InputRecord &inputs,
           const OrderOfSums &order, Occupancy occupancy)
      : occupancy(occupancy) {
    const Target &target = request.target;
    for (const MatmulPart &part : shape.parts)
      for (const MatmulTerm &term : part.terms)
        terms.emplace_back(shape, term, inputs, order.splits[terms.size()], request.rows)
            .fit(occupancy, sharedBytesOf(target, occupancy.resident));
    shareBlocks(terms, target.multiprocessors * occupancy.resident);
    int blocks = 0;
    for (const TermWork &term : terms) {
      blocks += term.blocks;
      cost = std::max(cost, term.cost());
    }
    cost *= ceilDiv(blocks, target.multiprocessors);
  }
};

} // namespace

Schedule scheduleMatmul(const MatmulShape &shape, const ScheduleRequest &request) {
  const OrderOfSums order = orderOfSums(shape, request);
  const InputRecord inputs(shape, order.inputThreads);
  Schedule schedule{.includes = {"kernels/cuda/Matmul.h"}, .declarations = inputs.declarations};
  reserveScratch(schedule, int64_t(roundUp(request.rows, MostBlockRows)) * inputs.bytes);

  std::vector<Division> divisions;
  for (const Occupancy occupancy : occupanciesOf(shape, request))
    divisions.emplace_back(shape, request, inputs, order, occupancy);
  auto &[occupancy, terms, cost] = *std::ranges::min_element(divisions, {}, &Division::cost);

  ScheduledPhase multiply{.call = "Skeleton::multiply(args);",
                          .grid = {Extent{0}},
                          .threads = 32 * (occupancy.warps + occupancy.fetchers),
                          .blocksPerMultiprocessor = occupancy.resident};
  JobList epilogues(JobList::Begin::Early);
  size_t index = 0;
  for (size_t part = 0; part < shape.parts.size(); ++part) {
    std::string readers;
    for (size_t inPart = 0; inPart < shape.parts[part].terms.size(); ++inPart, ++index) {
      TermWork &term = terms[index];
      schedule.declarations +=
          fmt::format("using Term{} = At<{}, At<{}, Shape::Parts>::Terms>;\n", index, inPart,
                      part) +
          term.declare(fmt::format("TermTile{}", index), multiply, inputs.bytes, schedule);
      multiply.grid[0].base += term.blocks;
      multiply.sharedBytes = std::max(multiply.sharedBytes, term.sharedBytes());
      schedule.weightReads = std::max(schedule.weightReads, term.rowGroups());
      readers += ", " + term.reader(index);
    }
    const HookShape &hook = shape.parts[part].epilogue;
    epilogues.eachRow(ceilDiv(hook.width, JobList::BlockColumns),
                      fmt::format("finishColumns<{}{}>(args, row, block);", hook.name, readers));
  }
  schedule.declarations +=
      fmt::format("struct Tile {{\n{}  using Terms = {};\n  using TermTiles = {};\n}};\n"
                  "using Skeleton = matmul::Matmul<Shape, Tile>;\n",
                  inputs.tileMembers(), numberedList("Term", terms.size()),
                  numberedList("TermTile", terms.size()));
  schedule.phases = {inputs.stagingPhase("Skeleton::stage(args);", shape.topK ? 1 : 0), multiply,
                     epilogues.phase("finish")};
  return schedule;
}

} // namespace mlxcel::cuda
