#include "runtime/cpu/Pages.h"

#include "runtime/support/Error.h"
#include "runtime/support/Log.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

namespace mlxcel::cpu {

Pages::Pages(uint64_t bytes, Use use) {
  if (bytes == 0)
    return;
  void *address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED)
    fail("cannot reserve {} of memory: {}", humanBytes(bytes), std::strerror(errno));
  mapping = {static_cast<std::byte *>(address), {bytes}};
  madvise(address, bytes, use == Use::Dense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

void Pages::Unmap::operator()(std::byte *address) const { munmap(address, bytes); }

} // namespace mlxcel::cpu
