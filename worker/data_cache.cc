#include "worker/data_cache.h"

#include "base/console.h"
#include "data/source.h"
#include "proto/control.pb.h"
#include "rpc/local_socket.h"
#include "rpc/stream.h"

namespace halyard {

absl::StatusOr<std::shared_ptr<const Dataset>> DataCache::Get(const proto::Source& source,
                                                              const proto::DatasetInfo& info,
                                                              const std::string& chief_incarnation) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const Dataset>& kept = by_fingerprint_[info.fingerprint()];
  if (!kept) {
    ASSIGN_OR_RETURN(Dataset dataset, Load(source, info, chief_incarnation));
    kept = std::make_shared<const Dataset>(std::move(dataset));
  }
  return kept;
}

absl::StatusOr<Dataset> DataCache::Load(const proto::Source& source, const proto::DatasetInfo& info,
                                        const std::string& chief_incarnation) const {
  if (!chief_incarnation.empty()) {
    proto::LocalRequest request;
    request.set_dataset_fingerprint(info.fingerprint());
    absl::StatusOr<Descriptor> segment = AskLocally(chief_incarnation, request, nullptr);
    if (segment.ok()) return Dataset::View(info, *std::move(segment));
  }
  {
    absl::StatusOr<Dataset> own = ReadSource(source);
    if (own.ok() && own->info().fingerprint() == info.fingerprint()) return own;
    Warn(absl::StrCat(own.ok() ? "this host's copy of the data differs from the chief's" : own.status().message(),
                      "; getting the data from the chief"));
  }
  return In("getting the data from the chief", Fetch(info));
}

absl::StatusOr<Dataset> DataCache::Fetch(const proto::DatasetInfo& info) const {
  ASSIGN_OR_RETURN(Dataset dataset, Dataset::Allocate(info));
  const std::unique_ptr<Stream> stream = Stream::Dial(chief_, credential_, kDataMethod);
  proto::DataRequest request;
  request.set_fingerprint(info.fingerprint());
  stream->Send(request).IgnoreError();
  for (auto room = std::as_writable_bytes(dataset.bytes()); !room.empty();) {
    RETURN_IF_ERROR(stream->Receive(request));
    ASSIGN_OR_RETURN(const int64_t bytes, stream->TakePayload(room));
    room = room.subspan(bytes);
  }
  dataset.Seal();
  if (dataset.info().fingerprint() != info.fingerprint()) return Lost("it was damaged on the way");
  return dataset;
}

}  // namespace halyard
