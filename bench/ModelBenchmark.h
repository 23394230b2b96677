#pragma once

#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

namespace mlxcel {

/// The `main` of a benchmark that takes MODEL [DEVICE].
inline int runModelBenchmark(int argc, char **argv,
                             void (*measure)(const char *model, const char *device)) {
  if (argc < 2 || argc > 3) {
    note("usage: {} MODEL [DEVICE]", argv[0]);
    return 2;
  }
  try {
    measure(argv[1], argc == 3 ? argv[2] : "auto");
    return 0;
  } catch (const Error &error) {
    note("error: {}", error.what());
    return 1;
  }
}

} // namespace mlxcel
