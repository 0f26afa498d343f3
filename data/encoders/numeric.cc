#include <algorithm>
#include <cfloat>
#include <cmath>

#include "data/encoders/encoder.h"
#include "data/unicode.h"

namespace halyard {
namespace {

// Sums are taken around the first value, so that a large mean does not drown a small spread.
struct Moments {
  void Add(double value) {
    if (count++ == 0) origin = value;
    sum += value - origin;
    squares += (value - origin) * (value - origin);
  }

  double Mean() const { return origin + sum / count; }
  double Deviation() const { return std::sqrt(std::max(squares / count - (sum / count) * (sum / count), 0.0)); }

  int64_t count = 0;
  double origin = 0;
  double sum = 0;
  double squares = 0;
};

// A draft holds each value after log1p, and NaN where the mean is to go.
class NumericEncoder : public InputEncoder {
 public:
  using InputEncoder::InputEncoder;

  absl::Status Adapt(Fields first) override {
    prepared_.clear_columns();
    int64_t total = 0;
    for (const Field& field : first) {
      prepared_.add_columns()->set_width(WidthOf(field));
      total += WidthOf(field);
    }
    // More would not fit a checkpoint's preparation, which would otherwise show only after all was read.
    constexpr int64_t kMaxStatistics = 400'000;
    if (Learns() && total > kMaxStatistics) {
      return BadInput("it has ", total, " values, but statistics can be kept of only ", kMaxStatistics);
    }
    set_shape({total});
    return absl::OkStatus();
  }

  ElementType type() const override { return ElementType::kFloat32; }

  absl::Status Encode(Fields fields, char* out) override {
    auto* values = reinterpret_cast<float*>(out);
    for (size_t column = 0; column < fields.size(); ++column) {
      const int width = prepared_.columns(column).width();
      const absl::Status status = EncodeColumn(fields[column], width, values);
      if (!status.ok()) return InColumn(spec_.columns(column), status);
      values += width;
    }
    Revise(out);
    return absl::OkStatus();
  }

  bool Learns() const override { return spec_.standardize() || spec_.missing() == proto::NumericInput::mean; }

  void Observe(const char* draft) override {
    moments_.resize(prepared_.shape(0));
    const auto* values = reinterpret_cast<const float*>(draft);
    for (size_t i = 0; i < moments_.size(); ++i) {
      if (!std::isnan(values[i])) moments_[i].Add(values[i]);
    }
  }

  absl::Status Learn() override {
    auto moments = moments_.begin();
    for (int column = 0; column < prepared_.columns_size(); ++column) {
      proto::PreparedInput::Column& learnt = *prepared_.mutable_columns(column);
      for (int i = 0; i < learnt.width(); ++i, ++moments) {
        if (moments->count == 0) return InColumn(spec_.columns(column), BadInput("all of its values are missing"));
        learnt.add_mean(moments->Mean());
        learnt.add_deviation(moments->Deviation());
      }
    }
    return absl::OkStatus();
  }

  absl::Status Restore() override {
    int64_t total = 0;
    for (const proto::PreparedInput::Column& learnt : prepared_.columns()) {
      const int statistics = Learns() ? learnt.width() : 0;
      RETURN_IF_ERROR(
          Require(learnt.width() > 0 && learnt.mean_size() == statistics && learnt.deviation_size() == statistics));
      total += learnt.width();
      for (int i = 0; i < statistics; ++i) {
        // A column that never varied is only centred, so that a new value in it stays of a usual size.
        const double scale = learnt.deviation(i) > 0 ? 1 / learnt.deviation(i) : 1;
        revisions_.push_back(spec_.standardize() ? Revision{learnt.mean(i), learnt.mean(i), scale}
                                                 : Revision{learnt.mean(i), 0, 1});
      }
    }
    return Require(prepared_.columns_size() == spec_.columns_size() && shape() == Shape{total});
  }

  void Revise(char* draft) const override {
    auto* value = reinterpret_cast<float*>(draft);
    for (const Revision& revision : revisions_) {
      const double revised = ((std::isnan(*value) ? revision.fill : *value) - revision.centre) * revision.scale;
      *value++ = static_cast<float>(std::clamp<double>(revised, -FLT_MAX, FLT_MAX));
    }
  }

 private:
  struct Revision {
    double fill;
    double centre;
    double scale;
  };

  absl::Status EncodeColumn(const Field& field, int width, float* values) const {
    RETURN_IF_ERROR(ReadFloats(field, width, values));
    for (float& value : std::span(values, width)) {
      if (std::isnan(value) && spec_.missing() == proto::NumericInput::refuse) {
        return BadRecord("a value is missing", field.kind == Field::kCell ? " (" + Quoted(field.bytes) + ")" : "",
                         R"(; to allow that, set the input's "missing" to "mean" or "constant")");
      }
      if (std::isnan(value) && spec_.missing() == proto::NumericInput::constant) value = spec_.fill_value();
      if (spec_.has_min_value() && value < spec_.min_value()) value = spec_.min_value();
      if (!spec_.log1p()) continue;
      if (value <= -1) return BadRecord("log1p needs a number above -1, not ", value, "; min_value raises lower ones");
      value = std::log1p(value);
    }
    return absl::OkStatus();
  }

  const proto::NumericInput& spec_ = prepared_.spec().numeric();
  std::vector<Moments> moments_;
  // Empty until restored.
  std::vector<Revision> revisions_;
};

}  // namespace

std::unique_ptr<InputEncoder> NewNumericEncoder(proto::PreparedInput prepared) {
  return std::make_unique<NumericEncoder>(std::move(prepared));
}

}  // namespace halyard
