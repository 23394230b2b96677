// What the ops' skeletons touch around their wait, where it is not `Overlapping`'s default.
#include "ir/Dec.h"

using namespace mlir;

namespace mlxcel::dec {

static Access writtenIf(bool written) { return written ? Access::Write : Access::Read; }

Access PastOp::getAccess(OpOperand &operand) { return writtenIf(operand.get() == getHistory()); }

Access TopRunsOp::getAccess(OpOperand &operand) { return writtenIf(operand.get() == getKeys()); }

Access AttentionOp::getAccess(OpOperand &operand) {
  return writtenIf(operand.get() == getCache() && getKey());
}

// The runs are looked up only after the wait.
Access AttentionOp::getEarlyAccess(OpOperand &operand) {
  const bool comesAfter = isFloatRows(operand.get().getType()) || operand.get() == getRuns();
  return comesAfter ? Access::None : Access::Read;
}

Access RecurrenceOp::getAccess(OpOperand &operand) {
  return writtenIf(operand.get() == getState());
}

// Decode replays the log and saves the state while its predecessor runs.
Access RecurrenceOp::getEarlyAccess(OpOperand &operand) {
  return operand.get() == getState() ? Access::Write : Access::None;
}

Access SampleOp::getAccess(OpOperand &operand) { return writtenIf(operand.get() == getTokens()); }

// So the next kernel can start to load the chosen experts' weights. See kernels/cuda/TopK.h.
bool TopKOp::storesBeforeRelease(OpResult result) { return result == getIds(); }

} // namespace mlxcel::dec
