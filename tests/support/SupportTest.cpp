#include "runtime/support/Digest.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Json.h"
#include "runtime/support/MappedFile.h"
#include "runtime/support/OutputFile.h"
#include "runtime/support/Parallel.h"
#include "runtime/support/Process.h"
#include "runtime/support/Progress.h"
#include "runtime/support/Text.h"
#include "tests/support/ExpectError.h"
#include "tests/support/ScopedEnvironment.h"

#include <nlohmann/json.hpp>

#include <sys/stat.h>

#include <cmath>

namespace mlxcel {
namespace {

TEST(Text, ShowsUntrustedNamesSafely) {
  EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(printable(std::string(1000, 'a')).size(), 203u);
}

TEST(Text, FindsTheNearestWord) {
  constexpr std::string_view Words[] = {"source", "revision", "quantize"};
  EXPECT_EQ(nearestWord("Quantise", Words), "quantize");
  EXPECT_EQ(nearestWord("sorce", Words), "source");
  EXPECT_EQ(nearestWord("quant", Words), "quantize");
  EXPECT_EQ(nearestWord("colour", Words), "");
  EXPECT_EQ(nearestWord("", Words), "");
}

TEST(Progress, SaysTheTimeLeftInUnitsThatSuitIt) {
  EXPECT_EQ(humanTime(41.6), "42 s");
  EXPECT_EQ(humanTime(730), "12 min");
  EXPECT_EQ(humanTime(3590), "1 h 0 min");
}

TEST(Json, AgreesWithTheLibrarysParser) {
  const char *text =
      R"({"b": [1, -2, 3.5, "é\n", null, true, {}], "a": {"x": [[]], "w": 1}, "b": 7})";
  EXPECT_EQ(parseJson(text, "text").dump(), Json::parse(text).dump());
}

TEST(Json, NamesTheFileAndLine) {
  EXPECT_ERROR(parseJson("{\n\"a\": 1,\n}", "config.json"),
               "config.json is not valid JSON: parse error at line 3");
  EXPECT_ERROR(parseJson("", "empty"), "empty is not valid JSON");
  EXPECT_ERROR(parseJson("[1e999]", "huge"), "huge is not valid JSON");
  EXPECT_ERROR(parseJson(std::string(1'000'000, '['), "deep"), "nested more than 128 deep");
}

TEST(Json, RefusesCborsByteStrings) {
  // One byte, alone and after the 7 in an array of two.
  EXPECT_ERROR(parseCbor("\x41x", "plan"), "plan is not valid JSON");
  EXPECT_ERROR(parseCbor("\x82\x07\x41x", "plan"), "plan is not valid JSON");
}

TEST(Json, ReadsAndWritesPythonsInfinities) {
  const TemporaryFolder folder;
  const Path path = folder.path() / "config.json";
  publishFile(path, "\xef\xbb\xbf"
                    R"([Infinity, -Infinity, {"__float__": "Infinity"}, "\" Infinity", NaN, -1])");
  for (int pass = 0; pass < 2; ++pass) {
    const Json values = readJsonFile(path);
    EXPECT_EQ(values[0].get<float>(), INFINITY);
    EXPECT_EQ(values[1].get<float>(), -INFINITY);
    EXPECT_EQ(values[2].get<float>(), INFINITY);
    EXPECT_EQ(values[3].get<std::string>(), "\" Infinity");
    EXPECT_TRUE(std::isnan(values[4].get<float>()));
    EXPECT_EQ(values[5].get<int>(), -1);
    publishFile(path, dumpJsonFile(values));
  }
  EXPECT_ERROR(parseJson("[Infinity]", "request"), "not valid JSON");
}

TEST(File, NamesWhatCannotBeReadOrWritten) {
  const TemporaryFolder folder;
  const Path file = folder.path() / "a b" / "é.txt", pipe = folder.path() / "pipe";
  publishFile(file, "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_ERROR(readTextFile(file), "é.txt is a Git LFS pointer");
  EXPECT_ERROR(readFile(folder.path() / "absent"), "absent: No such file");
  EXPECT_ERROR(publishFile(file / "below", ""), "Not a directory");
  EXPECT_ERROR(OutputFile("/dev/full").write(0, "x"), "No space left");
  EXPECT_ERROR(requireDiskSpace(folder.path(), uint64_t{1} << 62), "not enough disk space");
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_ERROR(MappedFile{pipe}, "not a plain file");
}

TEST(File, NamesATemporaryFolderThatIsNotThere) {
  ScopedEnvironment environment;
  environment.set("TMPDIR", "/absent");
  EXPECT_ERROR(TemporaryFolder().path(), "in /absent: No such file or directory; TMPDIR");
}

TEST(File, ReleasedPagesReadTheSame) {
  const TemporaryFolder folder;
  const std::string bytes(300'000, 'x');
  publishFile(folder.path() / "file", bytes);
  const MappedFile file(folder.path() / "file");
  MappedFile::release(file.data() + 5, file.size() - 5);
  EXPECT_EQ(file.text(), bytes);
}

TEST(Environment, FindsTheCache) {
  ScopedEnvironment environment;
  environment.set("HOME", "/home/a b");
  environment.set("XDG_CACHE_HOME", "");
  environment.set("MLXCEL_CACHE_DIR", std::nullopt);
  EXPECT_EQ(cacheFolder(), "/home/a b/.cache/mlxcel");
  environment.set("XDG_CACHE_HOME", "/xdg");
  EXPECT_EQ(cacheFolder(), "/xdg/mlxcel");
  environment.set("MLXCEL_CACHE_DIR", "~/own");
  EXPECT_EQ(cacheFolder(), "/home/a b/own");
  EXPECT_EQ(expandHome("~other/x"), "~other/x");
}

TEST(Digest, TellsWherePartsEnd) { EXPECT_NE(digest({"ab", "c"}), digest({"a", "bc"})); }

TEST(Parallel, VisitsEachIndexOnceAndRethrows) {
  std::vector<int> visits(1000);
  parallelFor(visits.size(), [&](size_t index) { ++visits[index]; });
  EXPECT_EQ(visits, std::vector<int>(1000, 1));
  EXPECT_ERROR(parallelFor(9, [](size_t) { fail("stopped"); }), "stopped");
}

TEST(Process, PassesArgumentsUntouched) {
  const ProcessResult result = runProcess({"printf", "%s", "$HOME; `x` *"});
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.output, "$HOME; `x` *");
  EXPECT_EQ(runProcess({"false"}).status, 1);
}

TEST(Parallel, KeepsWithinAContainersQuota) {
  const TemporaryFolder root;
  const size_t visible = parallelThreads(root.path());
  publishFile(root.path() / "proc/self/cgroup", "0::/job\n");
  publishFile(root.path() / "sys/fs/cgroup/job/cpu.max", "50000 100000\n");
  EXPECT_EQ(parallelThreads(root.path()), 1);
  publishFile(root.path() / "sys/fs/cgroup/job/cpu.max", "900000000 100000\n");
  EXPECT_EQ(parallelThreads(root.path()), visible);
}

} // namespace
} // namespace mlxcel
