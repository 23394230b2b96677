// The compilers that turn a module's source into a binary.
#pragma once

#include "kernels/Embedded.h"
#include "runtime/plan/Plan.h"
#include "runtime/support/File.h"

#include <memory>

namespace mlxcel {

/// Within a dump's folder of source.
constexpr const char *DumpedHeadersFolder = "include";

struct Compiled {
  std::string binary;
  std::string listing; // PTX or assembly.
  std::string log;
};

class Toolchain {
public:
  struct Extensions {
    const char *source, *listing, *binary;
  };

  virtual ~Toolchain() = default;

  virtual Extensions extensions() const = 0;
  /// The compiler and its options: with the source and its headers, all that decides a binary.
  virtual std::string identity() const = 0;
  /// Several threads may compile at once.
  virtual Compiled compile(const Module &module, bool withListing) const = 0;
  /// A shell command that compiles such a source file by itself, in its dump's folder.
  virtual std::string commandFor(const std::string &file) const = 0;
};

/// Given the folder that their source is dumped in, binaries say which line of those files each
/// instruction is from, for Nsight Compute.
std::unique_ptr<Toolchain> makeCudaToolchain(const Target &target, const Path &dumpFolder);
std::unique_ptr<Toolchain> makeCpuToolchain(const Target &target);

/// Fills in the function's registers, spills and static shared memory, if the log has them.
void readPtxasFigures(std::string_view log, Function &function);

/// The embedded headers that `source` includes, directly or not and whatever the conditions.
std::vector<EmbeddedHeader> includedHeaders(std::string_view source);

/// The module's name with nothing in it but letters, digits, dots and underscores.
std::string fileStem(const Module &module);

} // namespace mlxcel
