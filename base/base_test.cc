#include <sys/stat.h>

#include <numeric>

#include "base/clock.h"
#include "base/control_group.h"
#include "base/counter.h"
#include "base/environment.h"
#include "base/hash.h"
#include "base/json_lines.h"
#include "base/patience.h"
#include "base/random.h"
#include "base/task_queue.h"
#include "base/testing.h"
#include "base/text.h"
#include "base/thread_team.h"

namespace halyard {
namespace {

TEST(Json, SyntaxErrorGivesItsPosition) { EXPECT_REFUSED(ParseJson("{\n \"a\": 1,\n}"), "line 3, column 1"); }

TEST(Json, RefusesWhatWouldLoseASetting) {
  EXPECT_REFUSED(ParseJson(R"({"a": {"b": 1, "b": 2}})"), "\"b\" is given twice");
  EXPECT_REFUSED(ParseJson(std::string("{}\0{}", 5)), "UTF-8");
  EXPECT_REFUSED(ParseJson("{} {}"), "not valid JSON");
  EXPECT_REFUSED(ParseJson(std::string(1000000, '[')), "nested more than 32 deep");
}

TEST(Json, ReadsWhatEditorsSave) {
  EXPECT_EQ(ParseJson("\xEF\xBB\xBF{\r\n// note\r\n\"a\": 1}\r\n").value(), (Json{{"a", 1}}));
}

TEST(JsonLines, DropsAnUnfinishedLineAndThoseTurnedDown) {
  const Path path = WriteTestFile(ScratchFolder() / "log", "{\"n\":1}\n{\"n\":2}\n{\"n\":3");
  ASSERT_OK(JsonLines::Open(path, [](const Json&) { return true; }));
  EXPECT_EQ(ReadTestFile(path), "{\"n\":1}\n{\"n\":2}\n");
  JsonLines log = JsonLines::Open(path, [](const Json& record) { return record["n"] == 1; }).value();
  ASSERT_OK(log.Append({{"n", 7}}, Durability::kPowerLoss));
  EXPECT_EQ(ReadTestFile(path), "{\"n\":1}\n{\"n\":7}\n");
}

TEST(Files, APrivateFileIsNeverReplaced) {
  const Path path = ScratchFolder() / "key";
  ASSERT_OK(CreatePrivateFile(path, "first"));
  ASSERT_OK(CreatePrivateFile(path, "second"));
  EXPECT_EQ(ReadTestFile(path), "first");
  struct stat info{};
  stat(path.c_str(), &info);
  EXPECT_EQ(info.st_mode & 0777, 0600);
}

TEST(Files, ACopyOfATreeHasItsEmptyFolders) {
  const Path folder = ScratchFolder();
  ASSERT_OK(MakeFolders(folder / "from/empty"));
  ASSERT_OK(CreatePrivateFile(folder / "from/file", "text"));
  ASSERT_OK(CopyTree(folder / "from", folder / "to"));
  EXPECT_TRUE(Exists(folder / "to/empty"));
  EXPECT_EQ(ReadTestFile(folder / "to/file"), "text");
}

TEST(Files, AFileOverItsLimitIsRefused) { EXPECT_FALSE(ReadFile("/dev/zero", 1 << 20).ok()); }

TEST(Hash, ValuesAreThoseOfXxh3) { EXPECT_EQ(Hex(StableHash("")), "2d06800538d394c2"); }

TEST(Random, NeighbouringStreamsAreUniformAndUnrelated) {
  constexpr int kCount = 100000;
  double sum = 0;
  double across_keys = 0;
  double across_counters = 0;
  for (int i = 0; i < kCount; ++i) {
    const double value = RandomUnit32(RandomBits(1, 1), i) - 0.5;
    sum += value;
    across_keys += value * (RandomUnit32(RandomBits(1, 2), i) - 0.5);
    across_counters += value * (RandomUnit32(RandomBits(1, 1), i + 1) - 0.5);
  }
  EXPECT_NEAR(sum / kCount, 0, 0.004);
  EXPECT_NEAR(across_keys / kCount, 0, 0.001);
  EXPECT_NEAR(across_counters / kCount, 0, 0.001);
}

TEST(Text, Wording) {
  EXPECT_EQ(SpellingHint("epohcs", {"seed", "epochs"}), "did you mean \"epochs\"?");
  EXPECT_EQ(Count(1234567, "step"), "1,234,567 steps");
  EXPECT_EQ(Count(2, "ps"), "2 ps");
  EXPECT_EQ(ByteSize(1.5 * (1 << 20)), "1.5 MiB");
  EXPECT_EQ(TimeSpan(125), "2m05s");
  EXPECT_EQ(ShellWord("it's $HOME"), "'it'\\''s $HOME'");
}

TEST(Counter, WakesASleeperAndWraps) {
  Counter counter;
  std::atomic<bool> cancelled = false;
  counter.Set(0xffffffff);
  const std::jthread setter([&] {
    SleepSeconds(0.01);
    counter.Set(1);
  });
  EXPECT_TRUE(counter.WaitFor(1, cancelled));
  cancelled = true;
  EXPECT_FALSE(counter.WaitFor(2, cancelled));
}

TEST(ThreadTeam, VisitsEachItemOnceInEveryLoop) {
  ThreadTeam team(5);
  std::vector<int> visits(100);
  // Short loops end before some helpers have seen them.
  for (int loop = 0; loop < 20000; ++loop) {
    const int count = loop % 7 == 0 ? 100 : loop % 5;
    team.ForEach(count, [&](int64_t item) { ++visits[item]; });
    ASSERT_EQ(std::ranges::count(visits, 0), 100 - count);
    ASSERT_EQ(std::ranges::count(visits, 1), count);
    std::ranges::fill(visits, 0);
  }
}

TEST(TaskQueue, FinishesItsTasksInOrder) {
  std::vector<int> order;
  {
    TaskQueue queue;
    for (int i = 0; i < 3; ++i) queue.Post([&order, i] { order.push_back(i); });
  }
  EXPECT_THAT(order, testing::ElementsAre(0, 1, 2));
}

TEST(Patience, IsListedOnlyWhileItIsChecked) {
  Patience patience(/*limit_seconds=*/1000, /*quiet_seconds=*/1000);
  EXPECT_TRUE(Patience::Waits().empty());
  std::vector<Patience::Wait> waits;
  for (; waits.empty(); waits = Patience::Waits()) ASSERT_OK(patience.Check([] { return "ps 0"; }));
  EXPECT_EQ(waits[0].awaited, "ps 0");
  SleepSeconds(1.1);
  EXPECT_TRUE(Patience::Waits().empty());
}

TEST(Environment, SettingsReplaceAVariableAndDefaultsDoNot) {
  setenv("KEPT", "a=b", /*replace=*/1);
  setenv("REPLACED", "old", /*replace=*/1);
  const std::vector<std::string> entries = EnvironmentWith({{"REPLACED", "new"}}, {{"KEPT", "c"}, {"ADDED", "d"}});
  EXPECT_THAT(entries, testing::IsSupersetOf({"KEPT=a=b", "REPLACED=new", "ADDED=d"}));
  EXPECT_THAT(entries, testing::Not(testing::Contains(testing::AnyOf("KEPT=c", "REPLACED=old"))));
}

TEST(ControlGroups, TheTightestLimitAboveAProcessCounts) {
  const Path mounts = ScratchFolder();
  WriteTestFile(mounts / "job/memory.max", "4096\n");
  WriteTestFile(mounts / "job/cpu.max", "max 100000\n");
  WriteTestFile(mounts / "job/task/memory.max", "max\n");
  WriteTestFile(mounts / "job/task/cpu.max", "250000 100000\n");
  const auto limits = ControlGroupLimits::Read(WriteTestFile(mounts / "own", "0::/job/task\n"), mounts);
  EXPECT_EQ(limits.cores, 2);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(ControlGroups, VersionOneCountsAlsoWhereAContainerSeesOnlyItsOwn) {
  const Path mounts = ScratchFolder();
  WriteTestFile(mounts / "memory/memory.limit_in_bytes", "8192\n");
  WriteTestFile(mounts / "cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  WriteTestFile(mounts / "cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  const Path own = WriteTestFile(mounts / "own", "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n0::/\n");
  EXPECT_EQ(ControlGroupLimits::Read(own, mounts).cores, 3);
  EXPECT_EQ(ControlGroupLimits::Read(own, mounts).memory_bytes, 8192);
}

}  // namespace
}  // namespace halyard
