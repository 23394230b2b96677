#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace mlxcel::cpu {

/// Zeroed memory that costs nothing until it is touched.
class Pages {
public:
  enum class Use {
    Sparse, // Mostly never touched.
    Dense,  // Gets huge pages, which fault in faster and spare the TLB.
  };

  Pages() = default;
  Pages(uint64_t bytes, Use use);

  std::byte *data() const { return mapping.get(); }
  uint64_t size() const { return mapping.get_deleter().bytes; }

private:
  struct Unmap {
    uint64_t bytes;
    void operator()(std::byte *address) const;
  };

  std::unique_ptr<std::byte, Unmap> mapping{nullptr, {0}};
};

} // namespace mlxcel::cpu
