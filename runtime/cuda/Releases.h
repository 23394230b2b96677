// Which major releases of CUDA will do. A driver runs what belongs to its own release or an older
// one.
#pragma once

#include "runtime/cuda/Library.h"

namespace mlxcel::cuda {

constexpr int OldestRelease = 12;

/// The toolkit's library `stem`, such as "libcublasLt", in each release that the driver can run.
/// `purpose` is as in "prefill on a GPU needs cuBLASLt".
WantedLibrary toolkitLibrary(std::string_view stem, std::string_view purpose);

/// The same, and then in newer releases, since a compiler may work for another machine.
WantedLibrary toolkitCompiler(std::string_view stem, std::string_view purpose);

} // namespace mlxcel::cuda
