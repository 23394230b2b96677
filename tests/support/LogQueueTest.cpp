#include "runtime/support/LogQueue.h"

#include <gtest/gtest.h>

#include <fcntl.h>
#include <unistd.h>

namespace mlxcel {
namespace {

std::string readLine(int descriptor) {
  std::string line;
  for (char letter = 0; read(descriptor, &letter, 1) == 1 && letter != '\n';)
    line += letter;
  return line;
}

TEST(LogQueue, EachLineIsWrittenInOrderOrCountedInItsPlace) {
  for (const int mode : {0, O_NONBLOCK}) {
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    ASSERT_EQ(fcntl(ends[1], F_SETFL, mode), 0);
    const int lines = fcntl(ends[1], F_SETPIPE_SZ, 4096); // Several times what it holds.
    {
      LogQueue queue(ends[1], 100);
      for (int number = 0; number < lines; ++number)
        queue.add("line " + std::to_string(number));
      int next = 0, warnings = 0;
      while (next < lines) {
        const std::string line = readLine(ends[0]);
        if (line.starts_with("warning:")) {
          next += std::stoi(line.substr(line.rfind(' ')));
          ++warnings;
        } else {
          ASSERT_EQ(line, "line " + std::to_string(next++));
        }
      }
      EXPECT_EQ(next, lines);
      EXPECT_GT(warnings, 0);
      queue.add("read again");
      EXPECT_EQ(readLine(ends[0]), "read again");
    }
    close(ends[0]);
    close(ends[1]);
  }
}

} // namespace
} // namespace mlxcel
