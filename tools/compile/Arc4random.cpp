// Debian's LLVM calls this, which glibc has only from 2.36 on. With one of our own, a wheel that
// was built on Debian 12 also runs on Ubuntu 22.04.
#include <sys/random.h>

#include <cstdint>
#include <cstdlib>

extern "C" uint32_t arc4random() noexcept {
  uint32_t value = 0;
  if (getentropy(&value, sizeof value) != 0)
    std::abort(); // As glibc's does: it has no way to fail.
  return value;
}
