#include "runtime/support/TextEncoding.h"
#include "runtime/support/Csv.h"
#include "runtime/support/Text.h"
#include "tests/support/ExpectError.h"

#include <random>

namespace mlxcel {
namespace {

using namespace std::string_literals;

/// `width` is the bytes of a unit: 1, 2 or 4.
std::string encode(std::u32string_view text, int width, bool bigEndian = false) {
  std::string bytes;
  const auto put = [&](char32_t unit) {
    for (int i = 0; i < width; ++i)
      bytes += char(unit >> 8 * (bigEndian ? width - 1 - i : i));
  };
  for (const char32_t code : text) {
    if (width == 1) {
      appendUtf8(bytes, code);
    } else if (width == 2 && code > 0xFFFF) {
      put(0xD800 + ((code - 0x10000) >> 10));
      put(0xDC00 + (code & 0x3FF));
    } else {
      put(code);
    }
  }
  return bytes;
}

TEST(TextEncoding, DecodesEveryUnicodeEncoding) {
  for (const std::string &bytes :
       {"abé😀"s, "\xef\xbb\xbf"s + "abé😀", "\xff\xfe\x61\0\x62\0\xe9\0\x3d\xd8\0\xde"s,
        "\xfe\xff\0\x61\0\x62\0\xe9\xd8\x3d\xde\0"s, "\x61\0\x62\0\xe9\0\x3d\xd8\0\xde"s,
        "\xff\xfe\0\0\x61\0\0\0\x62\0\0\0\xe9\0\0\0\0\xf6\x01\0"s})
    EXPECT_EQ(decodeText(bytes, "file"), "abé😀");
}

TEST(TextEncoding, RandomTextComesBackWithAnyNumberOfMarks) {
  std::mt19937 random(1);
  constexpr std::pair<char32_t, char32_t> Ranges[] = {
      {1, 0x7F}, {0x80, 0xD7FF}, {0xE000, 0xFEFE}, {0x10000, 0x10FFFF}};
  for (int trial = 0; trial < 300; ++trial) {
    const int marks = trial % 3;
    std::u32string text = marks ? U"" : U"# ";
    for (int count = trial / 3 % 10; count > 0; --count) {
      const auto [least, most] = Ranges[random() % 4];
      text += char32_t(least + random() % (most - least + 1));
    }
    for (const int width : {1, 2, 4})
      for (const bool bigEndian : {false, true}) {
        const std::string bytes = encode(std::u32string(marks, 0xFEFF) + text, width, bigEndian);
        EXPECT_EQ(decodeText(bytes, "file"), encode(text, 1)) << printable(bytes);
        EXPECT_EQ(isWideText(bytes), width > 1) << printable(bytes);
      }
  }
}

TEST(TextEncoding, LeavesOtherBytesToTheirReader) {
  for (const std::string &bytes : {""s, "a"s, "a\0"s, "caf\xe9\r\n"s, "ab\0cd"s, "a\uFEFF"s})
    EXPECT_EQ(decodeText(bytes, "file"), bytes);
}

TEST(TextEncoding, NamesTheByteOfABrokenSequence) {
  EXPECT_ERROR(decodeText("\xff\xfe\x3d\xd8\x61\0"s, "file"), "file: broken UTF-16 at byte 2");
  EXPECT_ERROR(decodeText("\xff\xfe\x61\0\x3d\xd8"s, "file"), "file: broken UTF-16 at byte 4");
  EXPECT_ERROR(decodeText("\xff\xfe\0\xde"s, "file"), "file: broken UTF-16 at byte 2");
  EXPECT_ERROR(decodeText("\xff\xfe\x61"s, "file"), "file: broken UTF-16 at byte 2");
  EXPECT_ERROR(decodeText("\0\0\xfe\xff\0\x11\0\0"s, "file"), "file: broken UTF-32 at byte 4");
}

TEST(TextEncoding, ACsvFileGrowsOnlyInItsOwnEncoding) {
  const TemporaryFolder folder;
  const Path path = folder.path() / "table.csv";
  publishFile(path, "\uFEFFa,b\r\n1,2");
  CsvFile(path, {"a", "b"}).append({"3", "é"});
  EXPECT_EQ(readFile(path), "\uFEFFa,b\r\n1,2\n3,é\n");

  const std::string wide = encode(U"\uFEFFa,b\r\n", 2);
  publishFile(path, wide);
  EXPECT_ERROR(CsvFile(path, {"a", "b"}), "table.csv is not UTF-8");
  EXPECT_EQ(readFile(path), wide);
}

} // namespace
} // namespace mlxcel
