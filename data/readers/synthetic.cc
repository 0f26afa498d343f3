#include <cmath>

#include "base/machine.h"
#include "base/random.h"
#include "base/text.h"
#include "data/source.h"

namespace halyard {
namespace {

// Devroye's method of rejection.
uint64_t RandomZipf(uint64_t key, double exponent) {
  const double bound = std::exp2(exponent - 1);
  for (uint64_t draw = 0;; draw += 2) {
    const double rank = std::floor(std::pow(1 - RandomUnit(key, draw), -1 / (exponent - 1)));
    const double ratio = std::pow(1 + 1 / rank, exponent - 1);
    if (rank < 0x1p63 && RandomUnit(key, draw + 1) * rank * (ratio - 1) / (bound - 1) <= ratio / bound) return rank;
  }
}

class SyntheticReader : public RecordReader {
 public:
  explicit SyntheticReader(const proto::SyntheticSource& spec)
      : spec_(spec),
        shape_(spec.shape().begin(), spec.shape().end()),
        features_(ElementCount(shape_)),
        ids_(spec.ids().columns()) {
    for (size_t i = 0; i < ids_.size(); ++i) columns_.push_back(absl::StrCat("id", i));
  }

  const Names& columns() const override { return columns_; }
  std::string Name() const override { return "the synthetic data"; }
  std::string Where() const override { return absl::StrCat(Name(), ", example ", made_ - 1); }

  absl::StatusOr<bool> Next(std::span<const int> wanted, Field* fields) override {
    if (made_ == spec_.examples()) return false;
    const uint64_t key = RandomBits(RandomKey(spec_.seed(), RandomUse::kSyntheticData), made_++);
    label_ = RandomBits(key, 0) % spec_.classes();
    float* features = features_.data();
    const int count = features_.size();
#pragma omp simd
    for (int i = 0; i < count; ++i) features[i] = RandomUnit32(key, i);
    const Field both[] = {Field::Numbers(AsBytes(features, count), proto::ArrayInput::float32, &shape_),
                          Field::Numbers(AsBytes(&label_, 1), proto::ArrayInput::float32)};
    for (const int column : wanted)
      *fields++ = column < 2 ? both[column] : DrawId(RandomBits(key, column), ids_[column - 2]);
    return true;
  }

 private:
  Field DrawId(uint64_t key, uint64_t& id) const {
    id = (spec_.ids().has_zipf() ? RandomZipf(key, spec_.ids().zipf()) : key) % spec_.ids().count();
    return Field::Numbers(AsBytes(&id, 1), proto::ArrayInput::uint64);
  }

  Names columns_ = {kFeaturesColumn, kLabelColumn};
  const proto::SyntheticSource spec_;
  const Shape shape_;
  std::vector<float> features_;
  std::vector<uint64_t> ids_;
  float label_ = 0;
  int made_ = 0;
};

ReaderOpeners ListSynthetic(const proto::Source& source) {
  const proto::SyntheticSource& spec = source.synthetic();
  const int64_t example_bytes = ElementCount(spec.shape()) * sizeof(float);
  if (example_bytes > kMaxRecordBytes) return BadInput("an example is over the limit of ", ByteSize(kMaxRecordBytes));
  if (example_bytes * spec.examples() > UsableMemoryBytes()) {
    return BadInput(Count(spec.examples(), "example"), " of shape ", ShapeText(spec.shape()), " take ",
                    ByteSize(example_bytes * spec.examples()), ", but this machine has ", ByteSize(UsableMemoryBytes()),
                    " of memory");
  }
  return std::vector<ReaderOpener>{[spec](const ColumnHints&) { return std::make_unique<SyntheticReader>(spec); }};
}

const ReaderRegistration kSynthetic(proto::Source::kSynthetic, ListSynthetic);

}  // namespace
}  // namespace halyard
