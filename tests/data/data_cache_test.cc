// A worker's ways to its data, against a stand-in for the chief.
#include "worker/data_cache.h"

#include <sys/stat.h>

#include <future>

#include "absl/synchronization/notification.h"
#include "base/hash.h"
#include "data/testing/data_spec_text.h"
#include "data/testing/fixture.h"
#include "rpc/stream.h"

namespace halyard {
namespace {

class DataCaches : public DataTest {
 protected:
  // The chief runs on another machine, and this one lacks the files.
  DataCaches() {
    constexpr char kData[] = R"({"train": {"csv": {"files": "t.csv"}}, "inputs": [{"numeric": {"columns": ["x"]}}]})";
    Write("t.csv", "x,label\n1,2\n3,4\n");
    chiefs_ = Load(kData).value().train;
    *spec_.mutable_job()->mutable_data() = DataSpecFromText(kData, folder_ / "elsewhere").value();
    *spec_.mutable_data()->mutable_train() = chiefs_.info();
    spec_.set_chief_incarnation(UniqueId());
    server_ =
        StreamServer::Start({"localhost", 0}, {}, {{kDataMethod, [this](Stream& stream) { return Serve(stream); }}})
            .value();
  }

  // Leaves the first `ignored_` requests unanswered until their streams break.
  absl::Status Serve(Stream& stream) {
    proto::DataRequest request;
    RETURN_IF_ERROR(stream.Receive(request));
    if (requests_++ < ignored_) {
      asked_.Notify();
      return stream.Receive(request);
    }
    return chiefs_.ForEachPiece(100, [&](absl::string_view piece) {
      std::string bytes(piece);
      bytes[0] ^= damage_;
      return stream.Send(request, std::as_bytes(std::span(bytes)));
    });
  }

  DataCache NewCache() const { return {{"localhost", server_->port()}, {}}; }

  std::future<absl::Status> StartLoading(DataCache& cache, const std::stop_source& stop) const {
    return std::async(std::launch::async, [&] { return cache.Load(spec_, stop.get_token()); });
  }

  ino_t FileOf(const DataCache& cache) const {
    struct stat info{};
    fstat(cache.Find(chiefs_.info().fingerprint())->descriptor().get(), &info);
    return info.st_ino;
  }

  Dataset chiefs_;
  proto::Command::CreateReplica spec_;
  std::atomic<int> requests_ = 0;
  std::atomic<int> ignored_ = 0;
  std::atomic<char> damage_ = 0;
  absl::Notification asked_;
  std::unique_ptr<StreamServer> server_;
};

TEST_F(DataCaches, TheWorkersOfAMachineFetchOnceAndShareTheMemory) {
  DataCache caches[] = {NewCache(), NewCache(), NewCache()};
  const std::stop_source stop;
  std::vector<std::future<absl::Status>> loads;
  for (DataCache& cache : caches) loads.push_back(StartLoading(cache, stop));
  for (auto& load : loads) ASSERT_OK(load.get());
  EXPECT_EQ(requests_, 1);
  EXPECT_EQ(FileOf(caches[0]), FileOf(caches[1]));
  EXPECT_EQ(FileOf(caches[0]), FileOf(caches[2]));
  EXPECT_EQ(RowsOf(*caches[0].Find(chiefs_.info().fingerprint())), (Rows{{1, 2}, {3, 4}}));
}

TEST_F(DataCaches, ItsOwnFilesAreUsedOnlyIfTheyAreTheChiefs) {
  Write("elsewhere/t.csv", "Label;X\r\n2;1\r\n4;3\r\n");
  EXPECT_OK(NewCache().Load(spec_, {}));
  EXPECT_EQ(requests_, 0);
  Write("elsewhere/t.csv", "x,label\n1,2\n3,5\n");
  EXPECT_OK(NewCache().Load(spec_, {}));
  EXPECT_EQ(requests_, 1);
}

TEST_F(DataCaches, DamageOnTheWayIsNoticed) {
  damage_ = 1;
  EXPECT_THAT(NewCache().Load(spec_, {}).message(), testing::HasSubstr("damaged on the way"));
}

TEST_F(DataCaches, ADescriptionThatIsNotTheDatasIsRefusedUnread) {
  spec_.mutable_data()->mutable_train()->set_examples(3);
  EXPECT_THAT(NewCache().Load(spec_, {}).message(), testing::HasSubstr("malformed description"));
  EXPECT_EQ(requests_, 0);
}

TEST_F(DataCaches, EveryWaitEndsOnAStopAndAnotherWorkerTakesOver) {
  ignored_ = 1;
  DataCache stuck = NewCache();
  DataCache other = NewCache();
  std::stop_source stop_fetch;
  auto fetch = StartLoading(stuck, stop_fetch);
  asked_.WaitForNotification();
  // One waits for the other thread of its process, and one for the other process.
  for (DataCache* cache : {&stuck, &other}) {
    std::stop_source stop;
    auto wait = StartLoading(*cache, stop);
    stop.request_stop();
    EXPECT_TRUE(absl::IsUnavailable(wait.get()));
  }
  const std::stop_source never;
  auto patient = StartLoading(other, never);
  stop_fetch.request_stop();
  EXPECT_TRUE(absl::IsUnavailable(fetch.get()));
  EXPECT_OK(patient.get());
  EXPECT_EQ(requests_, 2);
}

}  // namespace
}  // namespace halyard
