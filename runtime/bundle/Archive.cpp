#include "runtime/bundle/Archive.h"

#include "runtime/support/Digest.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

namespace mlxcel {
namespace {

constexpr int DigitBits = 7; // Numbers go low digit first, and a byte's top bit says "more".
constexpr uint64_t More = 1 << DigitBits;

} // namespace

void ArchiveWriter::putNumber(uint64_t value) {
  for (; value >= More; value >>= DigitBits)
    payload.push_back(char(value | More));
  payload.push_back(char(value));
}

void ArchiveWriter::put(const std::string &text) {
  put(text.size());
  payload += text;
}

std::string ArchiveWriter::finish(std::string_view kind) const {
  return fmt::format("mlxcel {} {}\n{}\n{}", kind, ArchiveVersion, digest({payload}), payload);
}

ArchiveReader::ArchiveReader(std::string_view kind, std::string_view bytes) : rest(bytes) {
  const auto line = [&] {
    const std::string_view text = take(rest.find('\n'));
    take(1);
    return text;
  };
  const std::string heading = fmt::format("mlxcel {} ", kind);
  if (!rest.starts_with(heading))
    fail("it is not an mlxcel {}", kind);
  take(heading.size());
  if (const std::string_view version = line(); version != std::to_string(ArchiveVersion))
    fail("it has format version {}, and this program reads {}", printable(version), ArchiveVersion);
  if (const std::string_view expected = line(); expected != digest({rest}))
    fail("it is damaged: its checksum is wrong");
}

std::string_view ArchiveReader::take(uint64_t bytes) {
  if (bytes > rest.size())
    fail("it is damaged: it ends too early");
  const std::string_view taken = rest.substr(0, bytes);
  rest.remove_prefix(bytes);
  return taken;
}

uint64_t ArchiveReader::getNumber() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += DigitBits) {
    const uint64_t digit = uint8_t(take(1)[0]);
    value |= (digit & (More - 1)) << shift;
    if (digit < More)
      return value;
  }
  fail("it is damaged: a number is too long");
}

void ArchiveReader::finish() const {
  if (!rest.empty())
    fail("it is damaged: {} bytes are left over", rest.size());
}

} // namespace mlxcel
