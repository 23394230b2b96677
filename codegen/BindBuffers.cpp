#include "codegen/BindBuffers.h"

#include "codegen/Traffic.h"
#include "ir/Shares.h"
#include "kernels/common/Arguments.h"
#include "runtime/plan/DeviceLayout.h"
#include "runtime/support/Error.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

#include <fmt/ranges.h>

using namespace mlir;
using namespace mlxcel::dec;

namespace mlxcel {

static std::string keyOf(const TensorSlice &slice) {
  return fmt::format("{} {} {} {} [{}] [{}] [{}] {}", slice.checkpoint, slice.firstRow, slice.rows,
                     slice.transposed, fmt::join(slice.expertShare.bounds, " "),
                     fmt::join(slice.rowShare.bounds, " "),
                     fmt::join(slice.columnShare.bounds, " "), slice.tensor);
}

OutputOp outputOf(Value value) {
  for (Operation *user : value.getUsers())
    if (auto output = dyn_cast<OutputOp>(user))
      return output;
  return {};
}

int BufferBinder::intern(const std::string &key, Type type, Buffer buffer) {
  buffer.onHost |= bindsOnHost;
  const auto [entry, isNew] =
      known.try_emplace(buffer.onHost ? "host " + key : key, int(plan.buffers.size()), type);
  if (entry->second.second != type)
    fail("'{}' is used with two different types", buffer.name);
  if (isNew)
    plan.buffers.push_back(std::move(buffer));
  return entry->second.first;
}

int BufferBinder::exchange(StringRef name, Value value, int rows) {
  const int index = intern("named " + name.str(), value.getType(),
                           {.kind = Buffer::Kind::Exchange,
                            .name = name.str(),
                            .rowBytes = widthOf(value) * sizeof(float)});
  Buffer &buffer = plan.buffers[index];
  buffer.bytes = std::max(buffer.bytes, rows * buffer.rowBytes);
  return index;
}

int BufferBinder::state(StateOp op) {
  const Buffer buffer{.kind = Buffer::Kind::State,
                      .name = op.getName().str(),
                      .state = layoutOf(op.getType(), plan),
                      .role = isa<SamplerType>(op.getType())  ? Buffer::Role::SamplerSettings
                              : isa<TokensType>(op.getType()) ? Buffer::Role::Tokens
                                                              : Buffer::Role::Model};
  plan.rewindsOneStepOnly |= isa<HistoryType, RecurrentType>(op.getType());
  if (buffer.state.kind == StateLayout::Kind::Ring)
    plan.ringSlack = kernels::ringSlack(plan.target.prefillRows);
  return intern("named " + buffer.name, op.getType(), buffer);
}

Operand BufferBinder::bindResult(OpResult result, int rows) {
  auto launch = cast<LaunchOp>(result.getOwner());
  if (isState(result.getType()))
    return bind(*llvm::find_if(launch.getInputs(),
                               [&](Value input) { return input.getType() == result.getType(); }),
                rows);
  const uint64_t rowBytes = widthOf(result) * sizeof(float);
  const bool isInPieces = inPieces.contains(launch);
  if (OutputOp output = outputOf(result))
    return {exchange(output.getName(), result, rows), 0, rowBytes, isInPieces};

  const uint64_t offset = (*launch.getOffsets())[result.getResultNumber()];
  return {reserve(arena, rows * (offset + rowBytes)), rows * offset, rowBytes, isInPieces};
}

int BufferBinder::reserve(const std::string &name, uint64_t bytes, bool onHost) {
  const int index = intern(name, {}, {.kind = Buffer::Kind::Arena, .name = name, .onHost = onHost});
  plan.buffers[index].bytes = std::max(plan.buffers[index].bytes, bytes);
  return index;
}

Operand BufferBinder::bindOnHost(Value value) {
  const llvm::SaveAndRestore onHost(bindsOnHost, true);
  return bind(value, 0);
}

void BufferBinder::makeRoomFor(Operand operand, bool multiplied) {
  if (Buffer &buffer = plan.buffers[operand.buffer]; buffer.kind == Buffer::Kind::Weight) {
    buffer.multiplied |= multiplied;
    buffer.bytes =
        weightBytes(buffer.slice, buffer.multiplied, buffer.onHost ? cpuTarget() : plan.target);
  }
}

Operand BufferBinder::bind(Value value, int rows) {
  return llvm::TypeSwitch<Operation *, Operand>(value.getDefiningOp())
      .Case([&](WeightOp op) {
        TensorSlice slice = sliceOf(op.getType());
        slice.checkpoint = int(op.getCheckpoint());
        slice.tensor = op.getName().str();
        slice.firstRow = int64_t(op.getFirstRow());
        slice.transposed = op.getTransposed();
        slice.expertShare = shareOf(op.getExpertShare());
        slice.rowShare = shareOf(op.getRowShare());
        slice.columnShare = shareOf(op.getColumnShare());
        if (!op.getCachedIn() || bindsOnHost)
          return Operand{intern("weight " + keyOf(slice), op.getType(),
                                {Buffer::Kind::Weight, slice.tensor, slice})};
        return Operand{intern("cached " + keyOf(slice), op.getType(),
                              {.kind = Buffer::Kind::CachedExperts,
                               .name = slice.tensor,
                               .slice = slice,
                               .bytes = deviceWeightBytes(slice) / slice.experts})};
      })
      .Case([&](ExpertTableOp op) {
        return Operand{intern("named " + op.getName().str(), op.getType(),
                              {.kind = Buffer::Kind::ExpertTable,
                               .name = op.getName().str(),
                               .onHost = true,
                               .bytes = op.getType().getExperts() * sizeof(int)})};
      })
      .Case([&](ParameterOp op) {
        const TensorSlice slice{.checkpoint = int(op.getCheckpoint()),
                                .tensor = op.getName().str(),
                                .format = {op.getIntegers() ? Encoding::I64 : Encoding::F32},
                                .rows = 1,
                                .columns = widthOf(op),
                                .columnShare = shareOf(op.getShare())};
        return Operand{intern("parameter " + keyOf(slice), op.getType(),
                              {.kind = Buffer::Kind::Parameter,
                               .name = slice.tensor,
                               .slice = slice,
                               .bytes = slice.columns * sizeof(float)})};
      })
      .Case([&](dec::ConstantOp op) {
        const ArrayRef<char> bytes = op.getValuesAttr().getRawData();
        return Operand{intern("constant " + std::string(bytes.begin(), bytes.end()), op.getType(),
                              {.kind = Buffer::Kind::Constant,
                               .name = "constant",
                               .values = op.getValues().vec(),
                               .bytes = bytes.size()})};
      })
      .Case([&](StateOp op) { return Operand{state(op)}; })
      .Case([&](InputOp op) { return Operand{exchange(op.getName(), op, rows)}; })
      .Case([&](LaunchOp) { return bindResult(cast<OpResult>(value), rows); });
}

std::vector<Operand> BufferBinder::operandsOf(LaunchOp launch, KernelOp kernel, int rows,
                                              function_ref<Operand(Value)> place) {
  const auto operandOf = [&](Value value) { return place ? place(value) : bind(value, rows); };
  std::vector<Operand> operands;
  for (auto [input, argument] : llvm::zip(launch.getInputs(), kernel.getBody()->getArguments())) {
    operands.push_back(operandOf(input));
    // A hashed table needs none: it is read from the file, a few rows at a time.
    if (llvm::none_of(argument.getUsers(), llvm::IsaPred<HashGatherOp>))
      makeRoomFor(operands.back(), llvm::any_of(argument.getUsers(), llvm::IsaPred<MatmulOp>));
  }
  for (const Value result : launch.getResults())
    if (!isState(result.getType()))
      operands.push_back(operandOf(result));
  return operands;
}

} // namespace mlxcel
