#include "runtime/plan/Tensors.h"

#include "runtime/support/Error.h"

namespace mlxcel {
namespace {

const TensorInfo &findTensor(const TensorSlice &slice,
                             std::span<const Checkpoint *const> checkpoints) {
  if (slice.checkpoint >= std::ssize(checkpoints))
    fail("the plan needs a drafter's checkpoint, for {}", slice.tensor);
  const Checkpoint &checkpoint = *checkpoints[slice.checkpoint];
  const TensorInfo *tensor = checkpoint.find(slice.tensor);
  if (!tensor)
    fail("{} has no tensor {}", checkpoint.path().string(), slice.tensor);
  return *tensor;
}

} // namespace

const TensorInfo &weightTensor(const TensorSlice &slice,
                               std::span<const Checkpoint *const> checkpoints) {
  const TensorInfo &tensor = findTensor(slice, checkpoints);
  if (tensor.format != slice.format || tensor.columns() != slice.columns ||
      tensor.rows() / slice.experts < slice.firstRow + slice.rows)
    fail("{}: the plan was compiled for {} [{}, {}], but the checkpoint has {} [{}, {}]",
         slice.tensor, slice.format.name(), slice.experts * (slice.firstRow + slice.rows),
         slice.columns, tensor.format.name(), tensor.rows(), tensor.columns());
  return tensor;
}

std::vector<float> parameterValues(const Buffer &parameter,
                                   std::span<const Checkpoint *const> checkpoints) {
  const TensorSlice &slice = parameter.slice;
  const TensorInfo &tensor = findTensor(slice, checkpoints);
  std::vector<float> values = checkpoints[slice.checkpoint]->readFloats(tensor);
  if (values.size() * sizeof(float) > parameter.bytes)
    fail("{}: the plan was compiled for {} values, but the checkpoint has {}", slice.tensor,
         parameter.bytes / sizeof(float), values.size());
  return values;
}

} // namespace mlxcel
