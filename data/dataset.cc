#include "data/dataset.h"

#include <cmath>

#include "base/hash.h"
#include "base/machine.h"
#include "base/portable.h"
#include "base/text.h"

namespace halyard {
namespace {

int64_t FeatureOffset(const proto::DatasetInfo& info) {
  return RoundUp<int64_t>(info.examples() * info.label_width() * sizeof(float), 256);
}

int64_t RowBytes(const proto::DatasetInfo& info) {
  return ElementCount(info.feature_shape()) * (info.features_are_bytes() ? 1 : sizeof(float));
}

int64_t TotalBytes(const proto::DatasetInfo& info) { return FeatureOffset(info) + info.examples() * RowBytes(info); }

absl::Status CheckSize(const proto::DatasetInfo& info) {
  if (info.examples() > kMaxElements) return BadInput("more than ", Grouped(kMaxElements), " examples");
  const double bytes = static_cast<double>(info.examples()) * (RowBytes(info) + info.label_width() * sizeof(float));
  if (bytes <= UsableMemoryBytes()) return absl::OkStatus();
  return BadInput(Count(info.examples(), "example"), " of shape ", ShapeText(info.feature_shape()), " take ",
                  ByteSize(bytes), ", but this machine has ", ByteSize(UsableMemoryBytes()), " of memory");
}

}  // namespace

absl::StatusOr<Dataset> Dataset::Allocate(const proto::DatasetInfo& info) {
  RETURN_IF_ERROR(CheckSize(info));
  Dataset dataset;
  dataset.info_ = info;
  ASSIGN_OR_RETURN(dataset.segment_, Segment::Create(TotalBytes(info)));
  return dataset;
}

absl::StatusOr<Dataset> Dataset::View(const proto::DatasetInfo& info, Descriptor segment) {
  Dataset dataset;
  dataset.info_ = info;
  ASSIGN_OR_RETURN(dataset.view_, Mapping::View(segment, 0, TotalBytes(info)));
  dataset.viewed_descriptor_ = std::move(segment);
  return dataset;
}

void Dataset::Seal() {
  const std::string form = absl::StrCat(info_.examples(), ShapeText(info_.feature_shape()),
                                        info_.features_are_bytes() ? "u8 " : "f32 ", info_.label_width());
  info_.set_fingerprint(Hex(StableHash({bytes().data(), bytes().size()}, StableHash(form))));
}

std::span<char> Dataset::bytes() const {
  return {(segment_ ? segment_->memory() : view_).data<char>(), static_cast<size_t>(TotalBytes(info_))};
}

char* Dataset::features() const { return bytes().data() + FeatureOffset(info_); }

Examples Dataset::examples() const {
  Examples examples = ExamplesLike(info_);
  examples.features = features();
  examples.labels = labels();
  examples.identity = info_.fingerprint();
  return examples;
}

Examples ExamplesLike(const proto::DatasetInfo& info) {
  Examples examples = Examples::Of(Shape(info.feature_shape().begin(), info.feature_shape().end()),
                                   info.features_are_bytes() ? ElementType::kUint8 : ElementType::kFloat32);
  examples.count = info.examples();
  examples.label_width = info.label_width();
  return examples;
}

absl::Status CheckClassNumbers(const Examples& examples, int classes) {
  for (int64_t i = 0; i < examples.count; ++i) {
    const float label = examples.labels[i];
    if (label >= 0 && label < classes && label == std::floor(label)) continue;
    return BadInput("example ", i, " has label ", label, ", which is out of range: the model has ",
                    Count(classes, "output"), ", so labels must be whole numbers from 0 to ", classes - 1);
  }
  return absl::OkStatus();
}

}  // namespace halyard
