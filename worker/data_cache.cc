#include "worker/data_cache.h"

#include "base/clock.h"
#include "base/console.h"
#include "data/load.h"
#include "rpc/stream.h"

namespace halyard {
namespace {

constexpr std::chrono::milliseconds kPollTime(10);
constexpr double kSecondsBetweenReports = 15;

absl::Status CheckStop(const std::stop_token& stop) {
  return stop.stop_requested() ? Lost("the topology is closed") : absl::OkStatus();
}

}  // namespace

absl::Status DataCache::Load(const proto::Command::CreateReplica& spec, const std::stop_token& stop) {
  const proto::JobDataInfo& sets = spec.data();
  if (!IsIntact(sets.train()) || (sets.has_validation() && !IsIntact(sets.validation())) ||
      (sets.has_test() && !IsIntact(sets.test()))) {
    return Failure("received a malformed description of the data");
  }
  std::unique_lock loading(loading_, std::defer_lock);
  while (!loading.try_lock_for(kPollTime)) RETURN_IF_ERROR(CheckStop(stop));
  if (const std::string& chief = spec.chief_incarnation(); !chief.empty() && !BorrowFrom(chief, sets).ok()) {
    RETURN_IF_ERROR(BorrowOrBecomeLender(chief + "-data", sets, stop));
  }
  if (Missing(sets).empty()) return absl::OkStatus();
  absl::Status status = ReadOrFetch(spec, stop);
  // Another worker may have better luck.
  if (!status.ok()) lending_.reset();
  return status;
}

std::shared_ptr<const Dataset> DataCache::Find(const std::string& fingerprint) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_fingerprint_.find(fingerprint);
  return found == by_fingerprint_.end() ? nullptr : found->second;
}

std::vector<proto::DatasetInfo> DataCache::Missing(const proto::JobDataInfo& data) const {
  std::vector<proto::DatasetInfo> missing = {data.train(), data.validation(), data.test()};
  std::erase_if(missing,
                [&](const proto::DatasetInfo& info) { return !info.has_fingerprint() || Find(info.fingerprint()); });
  return missing;
}

void DataCache::Keep(Dataset dataset) {
  const auto kept = std::make_shared<const Dataset>(std::move(dataset));
  const std::lock_guard lock(mutex_);
  by_fingerprint_.emplace(kept->info().fingerprint(), kept);
}

absl::Status DataCache::BorrowFrom(const std::string& lender, const proto::JobDataInfo& data) {
  for (const proto::DatasetInfo& info : Missing(data)) {
    proto::LocalRequest request;
    request.set_dataset_fingerprint(info.fingerprint());
    ASSIGN_OR_RETURN(Descriptor file, AskLocally(lender, request, nullptr));
    ASSIGN_OR_RETURN(Dataset dataset, Dataset::View(info, std::move(file)));
    Keep(std::move(dataset));
  }
  return absl::OkStatus();
}

// Of a machine's workers, the one that gets the socket's name loads the data for all. If it dies or gives up, the name
// is free again. If it stops answering, the others load their own.
absl::Status DataCache::BorrowOrBecomeLender(const std::string& lender, const proto::JobDataInfo& data,
                                             const std::stop_token& stop) {
  static constexpr char kNotYet[] = "the data is still being loaded";
  const auto lend = [this](const proto::LocalRequest& request, Descriptor) -> absl::StatusOr<Descriptor> {
    const std::shared_ptr<const Dataset> dataset = Find(request.dataset_fingerprint());
    return dataset ? dataset->descriptor().Duplicate() : Failure(kNotYet);
  };
  lending_.reset();
  Stopwatch since_report;
  // A name that is taken may not be listened on just yet, or may be another user's.
  for (int refusals = 0; refusals < 20; std::this_thread::sleep_for(kPollTime)) {
    if (auto server = LocalServer::Start(lender, lend); server.ok()) {
      lending_ = *std::move(server);
      break;
    }
    const absl::Status borrowed = BorrowFrom(lender, data);
    if (borrowed.message() != kNotYet && !absl::IsNotFound(borrowed)) break;
    refusals += absl::IsNotFound(borrowed);
    RETURN_IF_ERROR(CheckStop(stop));
    if (since_report.Seconds() > kSecondsBetweenReports) {
      Warn("waiting for another worker on this machine, which is loading the data");
      since_report.Restart();
    }
  }
  return absl::OkStatus();
}

absl::Status DataCache::ReadOrFetch(const proto::Command::CreateReplica& spec, const std::stop_token& stop) {
  const proto::JobDataInfo& wanted = spec.data();
  proto::Data data = spec.job().data();
  const LoadOptions options = {[&] { return CheckStop(stop); }, /*quiet=*/true};
  MemoryBudget budget = MemoryBudgetFor(data);
  const auto get = [&](const proto::DatasetInfo& info, auto read_own) -> absl::Status {
    if (!info.has_fingerprint() || Find(info.fingerprint())) return absl::OkStatus();
    data.set_max_memory_bytes(budget.left);
    absl::StatusOr<Dataset> dataset = read_own();
    if (dataset.ok() && dataset->info().fingerprint() != info.fingerprint()) {
      dataset = Failure("this host's copy of the data differs from the chief's");
    }
    if (!dataset.ok()) {
      RETURN_IF_ERROR(CheckStop(stop));
      Warn(absl::StrCat(dataset.status().message(), "; getting the data from the chief"));
      ASSIGN_OR_RETURN(dataset, In("getting the data from the chief", Fetch(info, budget, stop)));
    }
    if (dataset->in_memory()) budget.left -= TotalBytes(info);
    Keep(*std::move(dataset));
    return absl::OkStatus();
  };

  absl::StatusOr<Dataset> split_off = Failure("this host's copy of the training data cannot be split");
  RETURN_IF_ERROR(get(wanted.train(), [&]() -> absl::StatusOr<Dataset> {
    proto::Data training = data;
    training.clear_validation();
    training.clear_test();
    ASSIGN_OR_RETURN(LoadedData own, LoadData(training, options));
    if (own.validation) split_off = *std::move(own.validation);
    return std::move(own.train);
  }));
  RETURN_IF_ERROR(get(wanted.validation(), [&] {
    return data.has_validation() ? LoadHeldOut(data, /*test=*/false, wanted.preparation(), options)
                                 : std::move(split_off);
  }));
  return get(wanted.test(), [&] { return LoadHeldOut(data, /*test=*/true, wanted.preparation(), options); });
}

absl::StatusOr<Dataset> DataCache::Fetch(const proto::DatasetInfo& info, MemoryBudget budget,
                                         const std::stop_token& stop) const {
  ASSIGN_OR_RETURN(Spool content, Spool::Create(budget));
  const std::unique_ptr<Stream> stream = Stream::Dial(chief_, credential_, kDataMethod);
  const std::stop_callback cancel(stop, [&] { stream->Cancel(); });
  proto::DataRequest request;
  request.set_fingerprint(info.fingerprint());
  stream->Send(request).IgnoreError();
  std::vector<char> piece(kPayloadBytes);
  while (content.size() < TotalBytes(info)) {
    RETURN_IF_ERROR(stream->Receive(request));
    ASSIGN_OR_RETURN(const int64_t bytes, stream->TakePayload(std::as_writable_bytes(std::span(piece))));
    RETURN_IF_ERROR(content.Append({piece.data(), static_cast<size_t>(bytes)}));
  }
  ASSIGN_OR_RETURN(Dataset dataset, Dataset::FromSpool(info, std::move(content)));
  if (dataset.info().fingerprint() != info.fingerprint()) return Lost("it was damaged on the way");
  return dataset;
}

}  // namespace halyard
