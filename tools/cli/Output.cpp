#include "tools/cli/Output.h"

#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"

#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <unistd.h>

namespace mlxcel {

void printText(std::string_view text) {
  if (text.empty() ||
      (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0))
    return;
  if (errno == EPIPE)
    throw ClosedPipe();
  fail("cannot write to standard output: {}", std::strerror(errno));
}

void printJson(const Json &value) { printText(compactJson(value) + '\n'); }

bool usesColour(int descriptor) {
  return isatty(descriptor) && environmentText("NO_COLOR").empty() &&
         environmentText("TERM") != "dumb";
}

} // namespace mlxcel
