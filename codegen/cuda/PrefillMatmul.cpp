// Schedules a matmul kernel over a prefill piece, from the jobs of kernels/cuda/prefill/:
//   1. pick the experts, if this kernel does;
//   2. stage the inputs, each expert's choices, and the dense matrices that are not bfloat16
//   already;
//   3. cuBLASLt multiplies, once for all the staged matrices of one input;
//   4. routed terms multiply in a kernel of our own;
//   5. the epilogues run on the products, but for those that cuBLASLt has put in their place.
// Steps 2 and 3 repeat when the staged matrices outgrow `stagingRoom`.
#include "codegen/cuda/JobList.h"
#include "codegen/cuda/Schedules.h"
#include "kernels/common/PieceExperts.h"

#include <fmt/core.h>

#include <algorithm>

namespace mlxcel::cuda {
namespace {

using kernels::ceilDiv;
using kernels::roundUp;
using kernels::StepColumns;
using kernels::TileRows;

/// Fewer and wider calls are faster. Pieces are longer only where their memory hardly counts, so
/// the room for expanded weights grows with them.
int64_t stagingRoom(int rows) { return (int64_t(128) << 20) * std::max(rows / 1024, 1); }

class PrefillMatmul {
public:
  PrefillMatmul(const MatmulShape &shape, const ScheduleRequest &request)
      : shape(shape), rows(request.rows), l2Bytes(request.target.l2Bytes),
        roundedInput(request.rounded.input) {}

  Schedule build() {
    schedule.includes = {"kernels/cuda/TopK.h", "kernels/cuda/prefill/Experts.h"};
    if (shape.topK)
      schedule.phases.push_back({.suffix = "route",
                                 .call = "topK<Shape::Routing>(args);",
                                 .grid = {Extent{.divisor = 1}},
                                 .threads = 32});
    listTerms();
    for (size_t input = 0; input < shape.inputs.size(); ++input)
      placeDenseProducts(int(input));
    if (shape.chosen)
      listChoices();
    JobList experts;
    for (Term &term : terms)
      if (term.routing != Routed::No)
        addRouted(term, experts);
    for (const Term &term : terms)
      if (!isStagedAlready(term))
        stagedInput(term);
    stagedOffset = reserveScratch(schedule, 0); // Last, since its size is not yet known.

    for (size_t input = 0; input < shape.inputs.size(); ++input)
      for (const Term &term : terms)
        if (term.routing == Routed::No && term.input == int(input))
          addDense(term);
    flush();
    if (!experts.empty()) {
      schedule.phases.push_back(experts.phase("experts", kernels::prefill::ExpertSharedBytes, 2));
      schedule.phases.back().threads = 32 * kernels::prefill::ExpertWarps;
    }
    addEpilogues();
    return std::move(schedule);
  }

private:
  struct Term : MatmulTerm {
    size_t part;
    std::string type;   // In generated source.
    int operand = -1;   // Which gets its product, if that is not left in the scratch.
    int64_t offset = 0; // Of its product,
    int pitch = 0;      // and the floats from one row of that to the next.
  };

  struct StagedInput {
    std::string type;
    int64_t offset;
  };

  void listTerms() {
    for (size_t part = 0; part < shape.parts.size(); ++part)
      for (size_t index = 0; index < shape.parts[part].terms.size(); ++index) {
        const std::string type = fmt::format("Term{}", terms.size());
        schedule.declarations +=
            fmt::format("using {} = At<{}, At<{}, Shape::Parts>::Terms>;\n", type, index, part);
        terms.push_back({shape.parts[part].terms[index], part, type});
      }
  }

  void listChoices() {
    const int experts = std::ranges::max(terms, {}, &Term::experts).experts;
    schedule.declarations +=
        fmt::format("using Choices = prefill::Choices<Shape::Routing, {}, {}>;\n",
                    reserveScratch(schedule, int64_t(4) * experts * (1 + rows)), rows);
    staging.once(experts, "Choices::list(args, block);");
    stagingSharedBytes = sizeof(uint32_t);
  }

  int slicesOf(const Term &term) const { return term.routing == Routed::Summed ? shape.chosen : 1; }

  bool isStagedAlready(const Term &term) const {
    return roundedInput >= 0 && shape.inputs[term.input].copiesFrom == roundedInput;
  }

  const StagedInput &stagedInput(const Term &term) {
    const int slices = slicesOf(term);
    const auto [entry, isNew] = inputs.try_emplace({term.input, slices});
    if (!isNew)
      return entry->second;
    const HookShape &hook = shape.inputs[term.input];
    StagedInput &input = entry->second;
    input.type = fmt::format("Input{}", inputs.size() - 1);
    input.offset =
        reserveScratch(schedule, int64_t(2) * rows * slices * roundUp(term.columns, StepColumns));
    schedule.declarations += fmt::format("using {} = prefill::StagedInput<{}, {}, {}>;\n",
                                         input.type, hook.name, input.offset, slices);
    const bool reducesRow = hook.reductions && hook.span == hook.width;
    staging.eachRow(reducesRow ? 1 : ceilDiv(hook.width, JobList::BlockColumns),
                    input.type + "::stage(args, row, block);");
    stagingSharedBytes = std::max(stagingSharedBytes, 4 * hook.reductions * JobList::Warps);
    return input;
  }

  /// That takes a call of its own. Where it could share one, a copy within L2 costs less.
  bool goesStraightToResult(const Term &term) const {
    return shape.parts[term.part].epilogue.copiesTo >= 0 && term.rows % TileRows == 0 &&
           (terms.size() == 1 || int64_t(4) * rows * term.rows > l2Bytes / 2);
  }

  /// The products of one input lie side by side, so that one call can give several.
  void placeDenseProducts(int input) {
    std::vector<Term *> siblings;
    int pitch = 0;
    for (Term &term : terms) {
      if (term.routing != Routed::No || term.input != input)
        continue;
      if (goesStraightToResult(term)) {
        term.operand = shape.parts[term.part].epilogue.copiesTo;
        term.pitch = term.rows;
      } else {
        siblings.push_back(&term);
        term.offset = int64_t(4) * pitch;
        pitch += roundUp(term.rows, TileRows);
      }
    }
    const int64_t offset = reserveScratch(schedule, int64_t(4) * rows * pitch);
    for (Term *term : siblings) {
      term->offset += offset;
      term->pitch = pitch;
    }
  }

  void addRouted(Term &term, JobList &experts) {
    term.pitch = shape.chosen * term.rows;
    term.offset = reserveScratch(schedule, int64_t(4) * rows * term.pitch);
    experts.once(int64_t(term.experts) *
                     ceilDiv(term.rows, kernels::prefill::expertBlockRows(term.format.isFloat())),
                 fmt::format("prefill::Experts<{}, Choices, {}, {}>::multiply(args, block);",
                             term.type, stagedInput(term).type, term.offset));
  }

  void addDense(const Term &term) {
    const int pitch = roundUp(term.columns, StepColumns);
    Gemm gemm{.resultOperand = term.operand,
              .addendOperand = term.operand < 0 ? -1 : shape.parts[term.part].epilogue.addend,
              .resultOffset = uint64_t(term.offset),
              .rows = roundUp(term.rows, TileRows),
              .columns = roundUp(term.columns, 8),
              .weightPitch = pitch,
              .inputPitch = pitch,
              .resultPitch = term.pitch};
    if (isStagedAlready(term)) {
      gemm.inputOperand = roundedInput;
      gemm.inputPitch = term.columns;
    } else {
      gemm.inputOffset = stagedInput(term).offset;
    }
    if (term.format.encoding == Encoding::BF16) {
      gemm.weightOperand = term.weightOperand;
      gemm.weightPitch = roundUp(term.columns, kernels::FloatPitch);
      gemms.push_back(gemm);
      return;
    }

    schedule.weightReads = 2; // Packed, and then expanded.
    const int tiles = ceilDiv(term.rows, TileRows);
    const int64_t tileBytes = int64_t(2) * TileRows * pitch, room = stagingRoom(rows);
    const int pieces = int((tiles * tileBytes + room - 1) / room);
    const int perPiece = std::min(tiles, roundUp(ceilDiv(tiles, pieces), 8));
    for (int first = 0; first < tiles; first += perPiece) {
      const int count = std::min(perPiece, tiles - first);
      if (stagedBytes > 0 && stagedBytes + count * tileBytes > room)
        flush();
      gemm.weightOffset = stagedOffset + stagedBytes;
      gemm.resultOffset = term.offset + int64_t(4) * first * TileRows;
      gemm.rows = int64_t(count) * TileRows;
      staging.once(ceilDiv(count * (pitch / StepColumns), JobList::Warps),
                   fmt::format("prefill::dequantise<{}, {}, {}, {}>(args, block);", term.type,
                               first, count, gemm.weightOffset));
      stagedBytes += count * tileBytes;
      schedule.scratchBytes = std::max<uint64_t>(schedule.scratchBytes, stagedOffset + stagedBytes);
      if (!gemms.empty() && continues(gemms.back(), gemm))
        gemms.back().rows += gemm.rows;
      else
        gemms.push_back(gemm);
    }
  }

  static bool continues(const Gemm &earlier, const Gemm &later) {
    return earlier.weightOperand < 0 && earlier.inputOperand == later.inputOperand &&
           earlier.inputOffset == later.inputOffset &&
           earlier.resultOperand == later.resultOperand &&
           earlier.resultOffset + 4 * earlier.rows == later.resultOffset;
  }

  void flush() {
    if (!staging.empty())
      schedule.phases.push_back(
          staging.phase(fmt::format("stage{}", flushes++), stagingSharedBytes));
    for (const Gemm &gemm : gemms)
      schedule.phases.push_back({.gemm = gemm});
    staging = {};
    gemms.clear();
    stagedBytes = 0;
  }

  void addEpilogues() {
    JobList jobs;
    for (size_t part = 0; part < shape.parts.size(); ++part) {
      const HookShape &hook = shape.parts[part].epilogue;
      std::string products;
      for (const Term &term : terms)
        if (term.part == part && term.operand < 0)
          products += ", " + storedSums(term, term.offset, term.pitch, shape.chosen);
      if (!products.empty())
        jobs.eachRow(ceilDiv(hook.width, JobList::BlockColumns),
                     fmt::format("finishColumns<{}{}>(args, row, block);", hook.name, products));
    }
    if (!jobs.empty())
      schedule.phases.push_back(jobs.phase(""));
  }

  const MatmulShape &shape;
  const int rows;
  const int64_t l2Bytes;
  const int roundedInput;
  Schedule schedule;
  std::vector<Term> terms;
  std::map<std::pair<int, int>, StagedInput> inputs; // By hook and number of slices.

  // The staging phase being filled, and the calls that follow it.
  JobList staging;
  std::vector<Gemm> gemms;
  int64_t stagedOffset = 0, stagedBytes = 0;
  int stagingSharedBytes = 0, flushes = 0;
};

} // namespace

Schedule schedulePrefillMatmul(const MatmulShape &shape, const ScheduleRequest &request) {
  return PrefillMatmul(shape, request).build();
}

} // namespace mlxcel::cuda
