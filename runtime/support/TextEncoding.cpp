// RapidJSON's streams tell the Unicode encodings apart and convert them, whatever the text is. They
// are headers alone, where ICU would add 30 MB of tables to each installation.
#include "runtime/support/TextEncoding.h"

#include "runtime/support/Error.h"

#include <rapidjson/encodedstream.h>

#include <array>

namespace mlxcel {
namespace {

/// The library reads ahead, so spaces follow the end. Zeros would look like wider characters.
class ByteSource {
public:
  using Ch = char;

  explicit ByteSource(std::string_view bytes) : bytes(bytes) {
    opening.fill(' ');
    bytes.copy(opening.data(), opening.size());
  }

  const Ch *Peek4() const { return opening.data(); }
  Ch Take() { return taken++ < bytes.size() ? bytes[taken - 1] : ' '; }
  size_t Tell() const { return taken; }

private:
  std::string_view bytes;
  std::array<Ch, 4> opening;
  size_t taken = 0;
};

struct TextSink {
  using Ch = char;

  void Put(Ch byte) { text += byte; }

  std::string text;
};

using UnitStream = rapidjson::AutoUTFInputStream<unsigned, ByteSource>;
using ToUtf8 = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;

std::string transcode(UnitStream &units, size_t size, std::string_view name) {
  const size_t width = units.GetType() < rapidjson::kUTF32LE ? 2 : 4;
  const auto position = [&] { return units.Tell() - width; }; // It holds one unit in advance.
  TextSink sink;
  for (size_t at = position(); at < size; at = position())
    if (!ToUtf8::Transcode(units, sink) || position() > size)
      fail("{}: broken UTF-{} at byte {}", name, width * 8, at);
  return std::move(sink.text);
}

} // namespace

std::string decodeText(std::string bytes, std::string_view name) {
  ByteSource source(bytes);
  if (UnitStream units(source); units.GetType() != rapidjson::kUTF8)
    bytes = transcode(units, bytes.size(), name);
  // A tool that takes the mark for text saves it after one of its own.
  constexpr std::string_view Mark = "\uFEFF";
  size_t marks = 0;
  while (std::string_view(bytes).substr(marks).starts_with(Mark))
    marks += Mark.size();
  bytes.erase(0, marks);
  return bytes;
}

bool isWideText(std::string_view opening) {
  ByteSource source(opening);
  return UnitStream(source).GetType() != rapidjson::kUTF8;
}

} // namespace mlxcel
