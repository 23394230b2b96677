#include "runtime/ranks/Agreement.h"

#include "runtime/support/Digest.h"

#include <fmt/ranges.h>

#include <sys/utsname.h>

namespace mlxcel::ranks {

std::string releaseName() {
  utsname system{};
  uname(&system);
  return fmt::format("mlxcel {} on {}", MLXCEL_VERSION, system.machine);
}

std::string identityOf(const Checkpoint &checkpoint) {
  std::string identity = checkpoint.fingerprint();
  for (const TensorInfo &tensor : checkpoint.tensors()) {
    if (!tensor.format.isSupported() || !tensor.rows() || !tensor.columns())
      continue;
    std::vector<float> row(tensor.columns());
    dequantize(tensor.format, checkpoint.map(tensor), tensor.rows() / 2, 1, tensor.columns(),
               row.data());
    identity =
        digest({identity, {reinterpret_cast<char *>(row.data()), row.size() * sizeof(float)}});
  }
  return identity;
}

std::string outlineOf(const Plan &plan) {
  std::string text;
  for (const Buffer &buffer : plan.buffers)
    text += fmt::format("{} {} {};", int(buffer.kind), buffer.bytes, buffer.state.bytes);
  for (const Program &program : plan.programs) {
    text += fmt::format("{} {} {}:", int(program.entry), int(program.mode), program.rows);
    for (const Launch &launch : program.launches)
      text += fmt::format("{} {};", launch.action.index(), plan.kernels[launch.kernel].tiles);
  }
  return digest({text});
}

} // namespace mlxcel::ranks
