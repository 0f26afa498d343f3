#include "data/dataset.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/portable.h"
#include "data/numbers.h"

namespace halyard {
namespace {

constexpr int64_t kLabelAlignment = 256;

int64_t LabelOffset(const proto::DatasetInfo& info) {
  return RoundUp(info.examples() * info.row_bytes(), kLabelAlignment);
}

int64_t LabelBytes(const proto::DatasetInfo& info) { return info.label_width() * sizeof(float); }

Range BytesOfFeatures(const proto::DatasetInfo& info, Range rows) {
  return {rows.begin * info.row_bytes(), rows.end * info.row_bytes()};
}

Range BytesOfLabels(const proto::DatasetInfo& info, Range rows) {
  return {LabelOffset(info) + rows.begin * LabelBytes(info), LabelOffset(info) + rows.end * LabelBytes(info)};
}

// The content's hash, and then a hash of that with the description, which can so be checked without the content.
std::string FingerprintOf(proto::DatasetInfo info, const std::string& content_hash) {
  info.set_fingerprint(content_hash);
  return content_hash + Hex(StableHash(info.SerializeAsString()));
}

}  // namespace

bool IsIntact(const proto::DatasetInfo& info) {
  return info.fingerprint() == FingerprintOf(info, info.fingerprint().substr(0, info.fingerprint().size() / 2));
}

int64_t TotalBytes(const proto::DatasetInfo& info) { return LabelOffset(info) + info.examples() * LabelBytes(info); }

absl::StatusOr<Dataset> Dataset::FromSpool(proto::DatasetInfo info, Spool content) {
  ASSIGN_OR_RETURN(Spool::Finished finished, std::move(content).Finish());
  info.set_fingerprint(FingerprintOf(info, Hex(finished.hash)));
  return View(info, std::move(finished.file));
}

absl::StatusOr<Dataset> Dataset::View(const proto::DatasetInfo& info, Descriptor file) {
  Dataset dataset;
  dataset.info_ = info;
  ASSIGN_OR_RETURN(dataset.view_, Mapping::View(file, 0, TotalBytes(info)));
  dataset.in_memory_ = Spool::IsInMemory(file);
  dataset.file_ = std::move(file);
  // Prefetch knows what is needed; the kernel's guess would read the neighbouring pages as well.
  if (!dataset.in_memory_) madvise(dataset.view_.data(), dataset.view_.bytes(), MADV_RANDOM);
  return dataset;
}

Examples Dataset::examples() const {
  Examples examples = ExamplesLike(info_);
  examples.features = view_.data();
  examples.labels = view_.data<float>(LabelOffset(info_));
  examples.identity = info_.fingerprint();
  return examples;
}

absl::Status Dataset::ForEachPiece(int64_t piece_bytes, const ByteSink& send) const {
  std::string piece;
  for (int64_t at = 0; at < view_.bytes(); at += piece_bytes) {
    piece.resize(std::min(piece_bytes, view_.bytes() - at));
    RETURN_IF_ERROR(ReadAt(file_, at, piece.data(), piece.size()));
    RETURN_IF_ERROR(send(piece));
  }
  return absl::OkStatus();
}

void Dataset::Prefetch(Range rows) const {
  // The kernel cuts a larger request short.
  constexpr int64_t kRequestBytes = 128 << 10;
  for (const Range bytes : {BytesOfFeatures(info_, rows), BytesOfLabels(info_, rows)}) {
    for (const Range piece : bytes.Pieces(kRequestBytes)) {
      posix_fadvise(file_.get(), piece.begin, piece.size(), POSIX_FADV_WILLNEED);
    }
  }
}

void Dataset::HoldOnly(std::span<const Range> runs) const {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const auto advise = [&](Range bytes, int advice) {
    if (bytes.size() > 0) madvise(view_.data(bytes.begin), bytes.size(), advice);
  };
  advise({0, view_.bytes()}, MADV_DONTNEED);
  // A page fault also maps the cached pages around it, so the gap before each run is let go once the run is in.
  int64_t held_end = 0;
  for (const auto range_of : {BytesOfFeatures, BytesOfLabels}) {
    for (const Range run : runs) {
      const Range bytes = range_of(info_, run);
      const int64_t begin = bytes.begin / page * page;
      advise({begin, bytes.end}, MADV_POPULATE_READ);
      advise({held_end, begin}, MADV_DONTNEED);
      held_end = RoundUp(bytes.end, page);
    }
  }
  advise({held_end, view_.bytes()}, MADV_DONTNEED);
}

absl::StatusOr<DatasetWriter> DatasetWriter::Create(MemoryBudget& budget) {
  ASSIGN_OR_RETURN(Spool features, Spool::Create(budget));
  ASSIGN_OR_RETURN(Spool labels, Spool::Create(budget));
  return DatasetWriter(std::move(features), std::move(labels));
}

absl::Status DatasetWriter::Add(absl::string_view features, std::span<const float> labels) {
  ++count_;
  RETURN_IF_ERROR(features_.Append(features));
  return labels_.Append(AsBytes(labels.data(), labels.size()));
}

absl::StatusOr<Dataset> DatasetWriter::Finish(const Examples& form) && {
  proto::DatasetInfo info;
  info.set_examples(count_);
  info.set_row_bytes(form.row_bytes);
  info.set_label_width(form.label_width);
  for (const Input& input : form.inputs) {
    proto::DatasetInfo::Part& part = *info.add_inputs();
    part.set_name(input.name);
    part.mutable_shape()->Assign(input.shape.begin(), input.shape.end());
    part.set_element_type(static_cast<int>(input.type));
    part.set_offset(input.offset);
    part.set_id_count(input.id_count);
  }
  RETURN_IF_ERROR(features_.Append(std::string(LabelOffset(info) - features_.size(), '\0')));
  RETURN_IF_ERROR(std::move(labels_).Drain(
      1, [&](const char* piece, int64_t bytes) { return features_.Append(AsBytes(piece, bytes)); }));
  return Dataset::FromSpool(std::move(info), std::move(features_));
}

Examples ExamplesLike(const proto::DatasetInfo& info) {
  Examples examples = {.count = info.examples(), .row_bytes = info.row_bytes(), .label_width = info.label_width()};
  for (const proto::DatasetInfo::Part& part : info.inputs()) {
    examples.inputs.push_back({part.name(), Shape(part.shape().begin(), part.shape().end()),
                               static_cast<ElementType>(part.element_type()), part.offset(), part.id_count()});
  }
  return examples;
}

}  // namespace halyard
