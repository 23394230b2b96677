// Schedules kernels/cuda/attention/.
#include "codegen/cuda/JobList.h"
#include "codegen/cuda/Schedules.h"
#include "kernels/common/Arguments.h"
#include "kernels/common/AttentionTiles.h"
#include "kernels/common/Slabs.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <bit>

namespace mlxcel::cuda {
namespace {

using kernels::ceilDiv;
using kernels::roundUp;
using kernels::attention::paddedSize;
using kernels::attention::placesBytes;
using kernels::attention::sharedRowBytes;

constexpr int MaxHeadSize = 576;

int tilesBytes(const AttentionShape &shape, int buffers, int positions) {
  return kernels::attention::tilesBytes(buffers, positions, shape.headSize, shape.cacheBits,
                                        shape.window);
}

/// The partial results of one head, over all the levels of a merge.
int mergeRecords(int splits, int batch) {
  if (splits <= batch)
    return splits;
  const int batches = ceilDiv(splits, batch);
  return batches * batch + std::max(mergeRecords(batches, batch), batch);
}

JobList appendJobs(const AttentionShape &shape) {
  JobList jobs;
  for (const auto &[side, hook] : {std::pair("Key", shape.key), {"Value", shape.value}})
    if (hook)
      jobs.eachRow(
          ceilDiv(shape.kvHeads, JobList::Warps),
          fmt::format("attention::append<Shape, Shape::{0}>(args, attention::{0}s, row, block);",
                      side));
  return jobs;
}

Schedule scheduleDecode(const AttentionShape &shape, const ScheduleRequest &request) {
  constexpr int Threads = 256, MmaHeads = 8, ManyRows = 16;
  const int positions = request.tile("positions", 32, 256);
  int buffers = request.tile("buffers", 2, 8);
  if (!std::has_single_bit(unsigned(positions)))
    fail("the tile 'positions' must be a power of two, found {}", positions);
  while (buffers / shape.sides * positions >= kernels::attention::WindowPositions)
    --buffers;
  const int group = shape.heads / shape.kvHeads, packs = ceilDiv(group, MmaHeads);
  const int headsPerBlock = ceilDiv(group, packs);
  const int batch = request.tile("batch", 2, 10);
  int maxSplits = request.tile("splits", 1, 1024);
  if (shape.mostSeen())
    maxSplits = std::min(maxSplits, ceilDiv(shape.mostSeen(), positions));
  const int rowWords = shape.heads * (4 + roundUp(shape.headSize, 4));
  while (maxSplits > 0 && mergeRecords(maxSplits, batch) > kernels::MailboxWordsPerRow / rowWords)
    --maxSplits;
  if (maxSplits == 0)
    fail("{} heads of {} are more than a GPU's attention takes", shape.heads, shape.headSize);
  // Sharing out the heads costs more loads, which only a large merge repays.
  const int shares = ceilDiv(group * shape.headSize, 512);
  const int spread = std::min(request.target.multiprocessors / (shape.kvHeads * request.rows),
                              shares * std::min(batch, maxSplits));
  // With more blocks than the GPU runs at once, each would pay for its start and its merge in turn.
  // So a block joins splits. Rows may differ in length, which the spare blocks are for.
  constexpr int JoinedTiles = 8, SpareFactor = 4;
  const int resident = shape.headSize > 256 ? 1 : 2;
  const int evenBlocks = std::max(
      resident * request.target.multiprocessors / (request.rows * shape.kvHeads * packs), 1);
  const bool joins = request.rows > 1 && evenBlocks < maxSplits;
  const int mostBlocks = joins ? std::min(maxSplits, SpareFactor * evenBlocks) : maxSplits;
  const int mostSplits = joins ? std::max(JoinedTiles, ceilDiv(maxSplits, mostBlocks)) : 1;
  const int blocks = std::max(spread, packs * mostBlocks);

  int freshRows = shape.key && !shape.runs ? std::min(request.rows, request.sequenceRows) : 0;
  const auto bytesNeeded = [&] {
    const int freshBytes = shape.cacheBits == 16
                               ? sharedRowBytes(shape.headSize)
                               : roundUp(kernels::entryBytes(shape.headSize, shape.cacheBits), 8);
    return placesBytes(shape.runs) + tilesBytes(shape, buffers, positions) +
           roundUp(shape.sides * std::max(freshRows, 1) * freshBytes, 16) +
           MmaHeads * (sharedRowBytes(shape.headSize) + 2 * (positions + 8) + Threads / 8) +
           roundUp(4 * mostSplits, 16);
  };
  // Many rows have blocks enough to keep memory busy, and those gain more from sharing a
  // multiprocessor than from a deep ring.
  while (request.rows >= ManyRows && buffers > 2 &&
         bytesNeeded() > sharedBytesOf(request.target, resident))
    --buffers;
  if (request.rows > 1 && bytesNeeded() > request.target.sharedBytesPerBlock)
    freshRows = 0;
  const int sharedBytes = bytesNeeded();
  if (sharedBytes > request.target.sharedBytesPerBlock)
    fail("its tiles need {} bytes of shared memory, but a block has {}", sharedBytes,
         request.target.sharedBytesPerBlock);

  Schedule schedule{.includes = {"kernels/cuda/attention/Decode.h"},
                    .declarations =
                        constantsStruct("Tile", {{"Rows", request.rows},
                                                 {"Positions", positions},
                                                 {"Buffers", buffers},
                                                 {"FreshRows", freshRows},
                                                 {"HeadsPerBlock", headsPerBlock},
                                                 {"MaxSplits", maxSplits},
                                                 {"Batch", std::min(batch, maxSplits)},
                                                 {"Records", mergeRecords(maxSplits, batch)},
                                                 {"Spread", spread},
                                                 {"EvenBlocks", evenBlocks},
                                                 {"MostBlocks", mostBlocks},
                                                 {"MostSplits", mostSplits},
                                                 {"JoinedTiles", JoinedTiles},
                                                 {"SharedBytes", sharedBytes}}),
                    .phases = {{.call = "attention::Decode<Shape, Tile>::run(args);",
                                .grid = {Extent{int64_t(request.rows) * shape.kvHeads * blocks}},
                                .threads = Threads,
                                .sharedBytes = sharedBytes,
                                .blocksPerMultiprocessor = resident}}};
  if (shape.key && freshRows == 0)
    schedule.phases.insert(schedule.phases.begin(), appendJobs(shape).phase("append"));
  return schedule;
}

Schedule schedulePrefill(const AttentionShape &shape, const ScheduleRequest &request) {
  constexpr int Threads = 128;
  // A warp's sums and scores must fit its registers.
  int slices = shape.headSize > 256 ? 2 : 1;
  // Each row has its own runs, so a block takes one row, and its warps share out the columns.
  if (shape.runs)
    slices = paddedSize(shape.headSize) % 64 ? 2 : 4;
  // Two bands of queries share their loads of keys and values, but leave half as many blocks.
  // Heads of about 72 are vision towers', whose thousands of rows make up for that.
  const bool hasBlocksEnough = (paddedSize(shape.headSize) == 128 && shape.heads >= 32) ||
                               (shape.headSize > 64 && shape.headSize <= 80);
  const int bands = !shape.runs && hasBlocksEnough ? 2 : 1;
  const int queries = bands * Threads / 2 / slices, group = shape.heads / shape.kvHeads;
  const int rowQueries = shape.runs ? roundUp(group, queries) : group;
  const int queryBytes = queries * sharedRowBytes(shape.headSize);
  // Codes are expanded to float16 a tile at a time.
  const auto keyAndValueBytes = [&](int count) {
    return placesBytes(shape.runs) + tilesBytes(shape, 2, count) +
           (shape.cacheBits == 16 ? 0 : count * sharedRowBytes(shape.headSize));
  };
  int positions = shape.headSize > (bands == 1 ? 128 : 80) ? 32 : 64;
  if (keyAndValueBytes(positions) + queryBytes > request.target.sharedBytesPerBlock)
    positions /= 2;
  // A piece has about as many blocks as the GPU runs at once. If one more fitted a multiprocessor,
  // some would be crowded while others stood idle, so each block claims its share of the memory.
  const int resident = shape.headSize > 64 ? 2 : 4;
  const int sharedBytes =
      std::max({keyAndValueBytes(positions) + queryBytes, placesBytes(shape.runs) + 2 * queryBytes,
                request.target.sharedBytesPerMultiprocessor / (resident + 1)});

  JobList jobs = appendJobs(shape);
  jobs.eachRow(ceilDiv(shape.heads, JobList::Warps),
               "attention::stageQueries<Shape>(args, row, block);");
  const Extent blocks{.base = shape.kvHeads, .divisor = queries, .multiplier = rowQueries};
  return {.includes = {"kernels/cuda/attention/Prefill.h"},
          .declarations = constantsStruct("Tile", {{"Positions", positions},
                                                   {"Bands", bands},
                                                   {"Slices", slices},
                                                   {"RowQueries", rowQueries},
                                                   {"SharedBytes", sharedBytes}}),
          .phases = {jobs.phase("hooks"),
                     {.call = "attention::Prefill<Shape, Tile>(args).run();",
                      .grid = {blocks},
                      .threads = Threads,
                      .sharedBytes = sharedBytes,
                      .blocksPerMultiprocessor = resident}},
          .scratchBytes = uint64_t(request.rows) * shape.heads * paddedSize(shape.headSize) * 2};
}

} // namespace

Schedule schedule(const AttentionShape &shape, const ScheduleRequest &request) {
  if (shape.headSize > MaxHeadSize)
    fail("a GPU's attention takes heads of up to {}, found {}", MaxHeadSize, shape.headSize);
  if (!shape.query)
    return {.includes = {"kernels/cuda/attention/Cache.h"},
            .phases = {appendJobs(shape).phase("")}};
  return request.prefill ? schedulePrefill(shape, request) : scheduleDecode(shape, request);
}

} // namespace mlxcel::cuda
