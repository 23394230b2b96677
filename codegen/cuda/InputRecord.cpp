#include "codegen/cuda/InputRecord.h"

#include "kernels/common/Slabs.h"
#include "runtime/checkpoint/Chunks.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <utility>

namespace mlxcel::cuda {

using kernels::ceilDiv;
using kernels::roundUp;

/// A thread's registers for loaded input, of the 64 that let two blocks share a multiprocessor.
constexpr int InputRegisters = 32;

/// The registers that four adjacent columns of an input take. Beside its input, a sum over experts
/// reads how much each expert counts, and those columns share that.
static int quadRegisters(const MatmulShape &shape, int input) {
  const int reads = std::max(shape.inputs[input].reads, 1);
  for (const MatmulPart &part : shape.parts)
    for (const MatmulTerm &term : part.terms)
      if (term.input == input && term.routing == Routed::Summed)
        return 4 + (reads - 1);
  return 4 * reads;
}

/// An input has an equal share of the registers, and what the other inputs leave of theirs.
static int registerBudget(const MatmulShape &shape, int input, int threads) {
  const int count = int(shape.inputs.size());
  int budget = InputRegisters;
  for (int other = 0; other < count; ++other)
    if (other != input) {
      const int rounds = ceilDiv(shape.inputs[other].width, 4 * threads);
      budget -= std::min(rounds * quadRegisters(shape, other), InputRegisters / count);
    }
  return budget;
}

InputRecord::InputRecord(const MatmulShape &shape, int threads)
    : threads(threads), halfSums(shape.inputs.size()) {
  for (size_t input = 0; input < shape.inputs.size(); ++input)
    place(shape, int(input));
  bytes += 16; // So that two rows lie in different banks.
}

int InputRecord::residentBlocks() const {
  return std::max((needsManyRegisters ? 512 : 1024) / threads, 1);
}

ScheduledPhase InputRecord::stagingPhase(std::string call, int moreBlocks) const {
  return {.suffix = "inputs",
          .call = std::move(call),
          .grid = {Extent{.divisor = 1}, Extent{pieces + moreBlocks}},
          .threads = threads,
          .blocksPerMultiprocessor = residentBlocks()};
}

std::string InputRecord::tileMembers() const {
  return fmt::format("  static constexpr int InputThreads = {}, RecordBytes = {};\n"
                     "  using Inputs = {};\n",
                     threads, bytes, numberedList("InputTile", halfSums.size()));
}

int InputRecord::allocate(int size) { return std::exchange(bytes, bytes + roundUp(size, 128)); }

void InputRecord::place(const MatmulShape &shape, int input) {
  const HookShape &hook = shape.inputs[input];
  bool codes = false, floats = false, ragged = false;
  int narrowest = hook.width, widest = 0;
  for (const MatmulPart &part : shape.parts)
    for (const MatmulTerm &term : part.terms)
      if (term.input == input) {
        (term.format.multipliesFloats() ? floats : codes) = true;
        if (!term.format.isFloat() && chunkShape(term.format).halfScales)
          halfSums[input] = true;
        narrowest = std::min(narrowest, term.columns);
        widest = std::max(widest, term.columns);
        ragged |= term.columns % kernels::StepColumns != 0;
      }
  if (widest > narrowest && ragged)
    fail("an input is read in slices of {} and of {} columns, which needs multiples of {}",
         narrowest, widest, kernels::StepColumns);
  const int slices = hook.width / narrowest;
  const int padded = slices * roundUp(narrowest, kernels::StepColumns);

  // A reduction over the row needs all of it in registers. Otherwise it goes in passes.
  const int round = 4 * threads, registers = quadRegisters(shape, input);
  const int budget = registerBudget(shape, input, threads);
  const int pass = hook.span == hook.width
                       ? hook.width
                       : std::min(hook.width, round * std::max(budget / registers, 1));
  needsManyRegisters |= ceilDiv(pass, round) * registers > budget;
  const int ownPieces = hook.span == hook.width ? 1 : ceilDiv(hook.width, round);
  pieces += ownPieces;

  declarations +=
      constantsStruct(fmt::format("InputTile{}", input),
                      {{"Slices", slices},
                       {"PassColumns", pass},
                       {"Pieces", ownPieces},
                       {"HalfSums", bool(halfSums[input])},
                       {"CodesOffset", codes ? allocate(padded) : -1},
                       {"NotesOffset", codes ? allocate(padded / 32 * noteBytes(input)) : -1},
                       {"FloatsOffset", floats ? allocate(padded * int(sizeof(float))) : -1}});
}

} // namespace mlxcel::cuda
