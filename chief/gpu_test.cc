#include "base/testing.h"
#include "chief/gpu_ledger.h"
#include "chief/gpu_sizing.h"

namespace halyard {
namespace {

constexpr int64_t kGigabyte = 1 << 30;

// Workers that all see the same cards.
std::vector<proto::Hello> Machine(int workers, int cards) {
  std::vector<proto::Hello> hellos(workers);
  for (proto::Hello& hello : hellos) {
    hello.set_why_no_gpu("no driver");
    for (int card = 0; card < cards; ++card) {
      proto::Hello::Gpu& gpu = *hello.add_gpus();
      gpu.set_id(absl::StrCat(card));
      gpu.set_memory_bytes(80 * kGigabyte);
    }
  }
  return hellos;
}

proto::Job JobOf(int workers, std::optional<double> gpus = {}, int trials = 0) {
  proto::Job job;
  job.mutable_training()->set_batch_size(256);
  job.mutable_topology()->set_workers(workers);
  if (gpus) job.mutable_topology()->set_gpus_per_worker(*gpus);
  if (trials > 0) job.mutable_tune()->set_max_trials(trials);
  return job;
}

absl::StatusOr<proto::Job> Fit(const proto::Job& asked, const std::vector<proto::Hello>& workers,
                               int64_t bytes = 1000) {
  proto::Job job = asked;
  RETURN_IF_ERROR(FitGpus(asked, workers, bytes, job));
  return job;
}

TEST(GpuSizing, WorkersShareOutTheCardsThatTheySee) {
  for (const auto& [cards, each] : {std::pair{0, 0.0}, {1, 0.5}, {2, 1}, {5, 2}}) {
    EXPECT_EQ(Fit(JobOf(2), Machine(2, cards)).value().topology().gpus_per_worker(), each);
  }
  EXPECT_EQ(Fit(JobOf(2, 0), Machine(2, 2)).value().topology().gpus_per_worker(), 0);
}

TEST(GpuSizing, AMissingGpuIsAnErrorThatSaysWhy) {
  EXPECT_REFUSED(Fit(JobOf(1, 1), Machine(1, 0)), "has none: no driver");
  EXPECT_REFUSED(Fit(JobOf(2, 1), Machine(2, 1)), "has 1 GPU for 2 workers");
  EXPECT_REFUSED(Fit(JobOf(3, 0.6), Machine(3, 2)), "has 2 GPUs for 3 workers");
  EXPECT_REFUSED(Fit(JobOf(1, 2, 9), Machine(1, 1)), "a trial needs 2 GPUs");
  EXPECT_REFUSED(Fit(JobOf(2), {Machine(1, 1)[0], Machine(1, 0)[0]}), "other workers have GPUs");
}

TEST(GpuSizing, MixedPrecisionNeedsNoGpu) {
  proto::Job mixed = JobOf(1);
  mixed.mutable_training()->set_precision(proto::Training::bfloat16);
  EXPECT_EQ(Fit(mixed, Machine(1, 0)).value().topology().gpus_per_worker(), 0);
}

TEST(GpuSizing, AStudyPacksTrialsWithinACardsMemory) {
  EXPECT_EQ(Fit(JobOf(1, {}, 27), Machine(1, 2)).value().tune().parallel_trials(), 16);
  EXPECT_EQ(Fit(JobOf(1, {}, 27), Machine(1, 1), 10 * kGigabyte).value().tune().parallel_trials(), 2);
  EXPECT_EQ(Fit(JobOf(2, 0.25, 27), Machine(2, 2)).value().tune().parallel_trials(), 4);
}

TEST(GpuLedger, OneProcessOwnsACardAndATopologyKeepsTogether) {
  const auto server =
      StreamServer::Start({"localhost", 0}, {}, {{kAttachMethod, [](Stream&) { return absl::OkStatus(); }}}).value();
  const auto stream = Stream::Dial({"localhost", server->port()}, {}, kAttachMethod);
  Hosts workers;
  for (const proto::Hello& hello : Machine(2, 2)) {
    workers.push_back(std::make_shared<HostHandle>(Member{Role::kWorker, static_cast<int>(workers.size())}, Address(),
                                                   hello, *stream));
  }
  // Each grant's owner and card.
  const auto places = [](const std::vector<GpuGrant>& grants) {
    std::string text;
    for (const GpuGrant& grant : grants) absl::StrAppend(&text, grant.owner->member().index, ":", grant.gpu, " ");
    return text;
  };
  GpuLedger ledger;
  const std::vector<GpuGrant> whole = ledger.Grant(workers, 1).value();
  EXPECT_EQ(places(whole), "0:0 1:1 ");
  ledger.Release(whole);
  EXPECT_EQ(places(ledger.Grant(workers, 0.25).value()), "0:0 0:0 ");
  EXPECT_EQ(places(ledger.Grant(workers, 0.25).value()), "1:1 1:1 ");
}

}  // namespace
}  // namespace halyard
