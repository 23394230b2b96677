#include "codegen/toolchain/Toolchain.h"
#include "runtime/cuda/Nvrtc.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>

namespace mlxcel {
namespace {

class CudaToolchain : public Toolchain {
public:
  CudaToolchain(const Target &target, const Path &dumpFolder)
      : architecture(target.isa), nvrtc(nvrtcIdentity()), dumpFolder(dumpFolder),
        options{"-std=c++20", "--fmad=false", "--ftz=true", "-default-device",
                fmt::format("-DMLXCEL_DEPENDENT_LAUNCH={}", int(target.dependentLaunch))} {
    if (!dumpFolder.empty())
      options.emplace_back("-lineinfo");
  }

  Extensions extensions() const override { return {".cu", ".ptx", ".cubin"}; }

  std::string identity() const override {
    return fmt::format("{} {} {}", nvrtc, architecture, join(options, " "));
  }

  Compiled compile(const Module &module, bool) const override {
    std::vector<CudaSource> headers;
    for (const EmbeddedHeader &header : includedHeaders(module.source))
      headers.push_back({std::string(header.name),
                         located(header.text, Path(DumpedHeadersFolder) / header.name)});
    const std::string file = fileStem(module) + ".cu";
    CudaBinary binary =
        compileCuda({file, located(module.source, file)}, headers, options, architecture);
    return {std::move(binary.cubin), std::move(binary.ptx), std::move(binary.log)};
  }

  std::string commandFor(const std::string &file) const override {
    // nvcc's nearest to NVRTC's option, as the headers' unmarked functions are all constexpr.
    std::vector<std::string> own = options;
    std::ranges::replace(own, "-default-device", "--expt-relaxed-constexpr");
    return fmt::format("nvcc -cubin -arch={} {} -I {} {}", architecture, join(own, " "),
                       DumpedHeadersFolder, file);
  }

private:
  /// NVRTC would else take each file to be in the working directory.
  std::string located(std::string_view text, const Path &file) const {
    if (dumpFolder.empty())
      return std::string(text);
    std::string path = std::filesystem::absolute(dumpFolder / file);
    // These could end the string, here or in the PTX. Nsight then asks where the file is.
    std::ranges::replace_if(
        path, [](unsigned char letter) { return letter < ' ' || letter == '"' || letter == '\\'; },
        '_');
    return fmt::format("#line 1 \"{}\"\n{}", path, text);
  }

  std::string architecture, nvrtc;
  Path dumpFolder;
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

std::unique_ptr<Toolchain> makeCudaToolchain(const Target &target, const Path &dumpFolder) {
  return std::make_unique<CudaToolchain>(target, dumpFolder);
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
