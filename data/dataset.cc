#include "data/dataset.h"

#include <fcntl.h>
#include <sys/mman.h>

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
  for (const auto& [start, row_bytes] :
       {std::pair(int64_t{0}, info_.row_bytes()), {LabelOffset(info_), LabelBytes(info_)}}) {
    for (const Range piece : Range{rows.begin * row_bytes, rows.end * row_bytes}.Pieces(kRequestBytes)) {
      posix_fadvise(file_.get(), start + piece.begin, piece.size(), POSIX_FADV_WILLNEED);
    }
  }
}

void Dataset::Release() const { madvise(view_.data(), view_.bytes(), MADV_DONTNEED); }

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
