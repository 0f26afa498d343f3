#include "base/random.h"
#include "base/text.h"
#include "data/source.h"

namespace halyard {
namespace {

absl::StatusOr<Dataset> Generate(const proto::Source& source) {
  const proto::SyntheticSource& spec = source.synthetic();
  const int64_t width = ElementCount(spec.shape());
  if (width > kMaxElements) return BadInput("an example has more than ", Grouped(kMaxElements), " values");
  proto::DatasetInfo info;
  info.set_examples(spec.examples());
  info.mutable_feature_shape()->Add(spec.shape().begin(), spec.shape().end());
  info.set_label_width(1);
  ASSIGN_OR_RETURN(Dataset dataset, Dataset::Allocate(info));
  float* labels = dataset.labels();
  auto* features = reinterpret_cast<float*>(dataset.features());
  for (int example = 0; example < spec.examples(); ++example) {
    const uint64_t key = RandomBits(RandomKey(spec.seed(), RandomUse::kSyntheticData), example);
    labels[example] = RandomBits(key, 0) % spec.classes();
    for (int64_t i = 0; i < width; ++i) *features++ = RandomUnit32(key, i);
  }
  return dataset;
}

const ReaderRegistration kSynthetic(proto::Source::kSynthetic, Generate);

}  // namespace
}  // namespace halyard
