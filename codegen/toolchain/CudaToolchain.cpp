#include "codegen/toolchain/Toolchain.h"
#include "runtime/cuda/Nvrtc.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <charconv>

namespace mlxcel {
namespace {

class CudaToolchain : public Toolchain {
public:
  explicit CudaToolchain(const Target &target)
      : architecture(target.isa), nvrtc(nvrtcIdentity()),
        options{"-std=c++20", "--fmad=false", "--ftz=true", "-default-device",
                fmt::format("-DMLXCEL_DEPENDENT_LAUNCH={}", int(target.dependentLaunch))} {}

  Extensions extensions() const override { return {".cu", ".ptx", ".cubin"}; }

  std::string identity() const override {
    return fmt::format("{} {} {}", nvrtc, architecture, join(options, " "));
  }

  Compiled compile(const Module &module, bool) const override {
    std::vector<CudaSource> headers;
    for (const EmbeddedHeader &header : includedHeaders(module.source))
      headers.push_back({std::string(header.name), std::string(header.text)});
    CudaBinary binary =
        compileCuda({fileStem(module) + ".cu", module.source}, headers, options, architecture);
    return {std::move(binary.cubin), std::move(binary.ptx), std::move(binary.log)};
  }

private:
  std::string architecture, nvrtc;
  std::vector<std::string> options;
};

/// 48 from "48 bytes smem", and 0 when there is no such unit.
int numberBefore(std::string_view text, std::string_view unit) {
  const size_t end = text.find(unit);
  int number = 0;
  if (end != text.npos)
    std::from_chars(text.data() + text.find_last_not_of("0123456789", end - 1) + 1,
                    text.data() + end, number);
  return number;
}

} // namespace

std::unique_ptr<Toolchain> makeCudaToolchain(const Target &target) {
  return std::make_unique<CudaToolchain>(target);
}

void readPtxasFigures(std::string_view log, Function &function) {
  constexpr std::string_view Opening = "Compiling entry function ";
  const size_t start = log.find(fmt::format("{}'{}'", Opening, function.name));
  if (start == log.npos)
    return;
  const std::string_view section = log.substr(start, log.find(Opening, start + 1) - start);
  function.registers = numberBefore(section, " registers");
  function.spillBytes = numberBefore(section, " bytes spill stores");
  function.staticSharedBytes = numberBefore(section, " bytes smem");
}

} // namespace mlxcel
