#include <cstring>

#include "base/testing.h"
#include "chief/tensorboard/event_file.h"
#include "chief/tensorboard/events.pb.h"

namespace halyard {
namespace {

using testing::ElementsAre;

class Events : public testing::Test {
 protected:
  EventFile Open(int64_t step) const { return EventFile::Open(folder_, step, {{"rate", 0.1}}).value(); }

  void Log(int64_t from, const std::vector<int>& steps) const {
    EventFile events = Open(from);
    for (const int step : steps) ASSERT_OK(events.AddScalars(step, {{"loss", step}}));
  }

  std::set<Path> Files() const { return {std::filesystem::directory_iterator(folder_), {}}; }

  // Those of all files in order that hold this tag.
  std::vector<tensorboard::Event> With(const std::string& tag) const {
    std::vector<tensorboard::Event> events;
    for (const Path& file : Files()) {
      const std::string bytes = ReadTestFile(file);
      for (uint64_t at = 0, length = 0; at < bytes.size(); at += length + 16) {
        std::memcpy(&length, &bytes[at], sizeof length);
        tensorboard::Event event;
        EXPECT_TRUE(event.ParseFromString(bytes.substr(at + 12, length)));
        if (event.has_summary() && event.summary().values(0).tag() == tag) events.push_back(event);
      }
    }
    return events;
  }

  std::vector<int> Steps() const {
    std::vector<int> steps;
    for (const tensorboard::Event& event : With("loss")) steps.push_back(event.step());
    return steps;
  }

  const Path folder_ = ScratchFolder();
};

TEST_F(Events, GoOnInTheSameFileIfNothingIsUndone) {
  Log(0, {1, 2});
  Log(2, {3});
  EXPECT_THAT(Steps(), ElementsAre(1, 2, 3));
  EXPECT_EQ(Files().size(), 1);
}

TEST_F(Events, PastTheCheckpointAreDroppedThroughANewerFile) {
  Log(0, {10, 20, 30});
  Log(10, {25});
  EXPECT_THAT(Steps(), ElementsAre(10, 25));
  EXPECT_EQ(ReadTestFile(*Files().begin()), "");
  Log(0, {5});
  EXPECT_THAT(Steps(), ElementsAre(5));
  EXPECT_EQ(With("_hparams_/session_start_info").size(), 1);
}

TEST_F(Events, SurviveAFileCutAtAnyByte) {
  Log(0, {1, 2});
  const Path file = *Files().begin();
  const std::string whole = ReadTestFile(file);
  for (size_t size = 0; size < whole.size(); ++size) {
    for (const Path& other : Files()) ASSERT_OK(RemoveTree(other));
    WriteTestFile(file, whole.substr(0, size));
    Log(2, {3});
    ASSERT_THAT(Steps(), testing::AnyOf(ElementsAre(3), ElementsAre(1, 3))) << size;
    ASSERT_EQ(With("_hparams_/session_start_info").size(), 1) << size;
  }
}

TEST_F(Events, ForgetAFailureOnceTheRunGoesOn) {
  ASSERT_OK(Open(0).End(7, /*succeeded=*/false));
  ASSERT_OK(Open(7).End(9, /*succeeded=*/true));
  const auto ends = With("_hparams_/session_end_info");
  ASSERT_EQ(ends.size(), 1);
  EXPECT_EQ(ends[0].summary().values(0).metadata().plugin().content().end().status(), 1);
}

TEST_F(Events, HoldHistogramsOfTheFiniteValuesScaledToTheirCount) {
  EventFile events = Open(0);
  ASSERT_OK(events.AddHistogram(1, "kernel", std::vector<float>{-3e38, 0, NAN, 3e38}, /*count=*/40));
  ASSERT_OK(events.AddHistogram(1, "bias", std::vector<float>{2, 2}, /*count=*/2));
  const auto kernel = With("kernel")[0].summary().values(0).histogram();
  EXPECT_EQ(kernel.count(), 30);
  EXPECT_EQ(kernel.counts(0), 10);
  EXPECT_EQ(kernel.counts(29), 10);
  EXPECT_THAT(With("bias")[0].summary().values(0).histogram().counts(), ElementsAre(2));
}

}  // namespace
}  // namespace halyard
