#include "runtime/support/Memory.h"

#include <unistd.h>

#include <fstream>
#include <string>

namespace mlxcel {

uint64_t availableMemory() {
  std::ifstream figures("/proc/meminfo");
  uint64_t kibibytes = 0;
  for (std::string word; figures >> word;)
    if (word == "MemAvailable:" && figures >> kibibytes)
      return kibibytes * 1024;
  return uint64_t(sysconf(_SC_AVPHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

} // namespace mlxcel
