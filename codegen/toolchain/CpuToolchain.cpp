#include "codegen/cpu/Flags.h"
#include "codegen/toolchain/Toolchain.h"
#include "runtime/bundle/HostCompiler.h"
#include "runtime/support/Error.h"
#include "runtime/support/Process.h"
#include "runtime/support/Text.h"

#include <future>

namespace mlxcel {
namespace {

class CpuToolchain : public Toolchain {
public:
  explicit CpuToolchain(const Target &target) : flags(cpuCompilerFlags(target)) {}

  Extensions extensions() const override { return {".cpp", ".s", ".so"}; }
  std::string identity() const override { return compilerIdentity + join(flags, " "); }

  Compiled compile(const Module &module, bool withListing) const override {
    const TemporaryFolder folder;
    for (const EmbeddedHeader &header : includedHeaders(module.source))
      publishFile(folder.path() / header.name, header.text);
    const Path source = folder.path() / (fileStem(module) + ".cpp");
    publishFile(source, module.source);

    // A listing is assembled in its turn, since compiling twice would double the time.
    const Path listing = folder.path() / "listing.s", binary = folder.path() / "binary.so";
    if (withListing)
      run(module, {"-S", "-I", folder.path(), source, "-o", listing});
    run(module, {"-I", folder.path(), withListing ? listing : source, "-o", binary});
    return {readFile(binary), withListing ? readFile(listing) : ""};
  }

  std::string commandFor(const std::string &file) const override {
    return fmt::format("c++ -c {} -I {} {}", join(flags, " "), DumpedHeadersFolder, file);
  }

private:
  void run(const Module &module, std::initializer_list<std::string> arguments) const {
    std::vector<std::string> command = compiler.get();
    command.insert(command.end(), flags.begin(), flags.end());
    command.insert(command.end(), arguments);
    const ProcessResult result = runProcess(command);
    if (result.status != 0)
      fail("{} could not compile {} (status {}):\n{}", command.front(), fileStem(module),
           result.status, result.output);
  }

  // Deferred, since a cached module needs no compiler.
  std::shared_future<std::vector<std::string>> compiler =
      std::async(std::launch::deferred, hostCompiler);
  std::string compilerIdentity = hostCompilerIdentity();
  std::vector<std::string> flags;
};

} // namespace

std::unique_ptr<Toolchain> makeCpuToolchain(const Target &target) {
  return std::make_unique<CpuToolchain>(target);
}

} // namespace mlxcel
