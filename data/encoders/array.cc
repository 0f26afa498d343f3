#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/match.h"
#include "base/text.h"
#include "data/encoders/encoder.h"

namespace halyard {
namespace {

// Whole numbers from 0 to count - 1, which is what bytes and ids are.
template <typename Out>
absl::Status ConvertToWhole(const Field& numbers, int64_t count, Out* out) {
  std::optional<double> wrong;
  ForEachNumber(numbers.type, numbers.bytes, [&](int64_t i, double value) {
    if (value >= 0 && value < count && value == static_cast<Out>(value)) {
      out[i] = static_cast<Out>(value);
    } else if (!wrong) {
      wrong = value;
    }
  });
  return wrong ? BadRecord("it holds ", *wrong, ", but only whole numbers from 0 to ", count - 1, " fit the input")
               : absl::OkStatus();
}

absl::Status ConvertToFloats(const Field& numbers, float* out) {
  const int64_t count = numbers.count;
  if (numbers.type == proto::ArrayInput::float32) {
    std::memcpy(out, numbers.bytes.data(), numbers.bytes.size());
  } else {
    ForEachNumber(numbers.type, numbers.bytes, [&](int64_t i, auto value) { out[i] = static_cast<float>(value); });
  }
  int not_finite = 0;
#pragma omp simd reduction(| : not_finite)
  for (int64_t i = 0; i < count; ++i) not_finite |= !std::isfinite(out[i]);
  if (not_finite == 0) return absl::OkStatus();
  return BadRecord("it holds ", *std::find_if(out, out + count, [](float x) { return !std::isfinite(x); }));
}

// `channels` is an int, or a constant for the common count, whose loop then unrolls.
template <typename T, typename Channels>
void Interleave(const T* __restrict planes, int64_t pixels, Channels channels, T* __restrict out) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int channel = 0; channel < channels; ++channel) *out++ = planes[channel * pixels + pixel];
  }
}

class ArrayEncoder : public InputEncoder {
 public:
  using InputEncoder::InputEncoder;

  absl::Status Adapt(Fields first) override {
    const Field& field = first[0];
    if (!spec_.has_type() || spec_.shape().empty()) {
      if (field.kind == Field::kBytes) {
        return Located(BadInput(R"(it holds raw bytes, so the input needs a "shape" and a "type")"));
      }
      if (field.kind != Field::kNumbers || (field.count == 0 && spec_.shape().empty()))
        return Located(WhyNotNumbers(field));
      proto::ArrayInput& completed = *prepared_.mutable_spec()->mutable_array();
      if (!spec_.has_type()) completed.set_type(field.type);
      const Shape found = field.shape != nullptr ? *field.shape : Shape{field.count};
      if (spec_.shape().empty()) completed.mutable_shape()->Assign(found.begin(), found.end());
    }
    ASSIGN_OR_RETURN(const Shape seen, ShapeForTheModel());
    set_shape(seen);
    return Restore();
  }

  ElementType type() const override {
    if (spec_.has_id_count()) return ElementType::kInt32;
    return spec_.type() == proto::ArrayInput::uint8 ? ElementType::kUint8 : ElementType::kFloat32;
  }

  int64_t id_count() const override { return spec_.id_count(); }

  absl::Status Encode(Fields fields, char* out) override { return Located(EncodeArray(fields[0], out)); }

  absl::Status Restore() override {
    ASSIGN_OR_RETURN(const Shape seen, ShapeForTheModel());
    stored_shape_.assign(spec_.shape().begin(), spec_.shape().end());
    count_ = ElementCount(seen);
    return Require(seen == shape());
  }

 private:
  absl::Status Located(const absl::Status& status) const {
    return status.ok() || spec_.column() == kFeaturesColumn ? status : InColumn(spec_.column(), status);
  }

  static absl::Status WhyNotNumbers(const Field& field) {
    if (field.kind == Field::kCell) return BadInput(R"(a table's cells are no arrays; use a "numeric" input)");
    return BadRecord(field.count == 0 ? "it is missing" : "it holds several strings");
  }

  absl::StatusOr<Shape> ShapeForTheModel() const {
    Shape shape(spec_.shape().begin(), spec_.shape().end());
    if (spec_.layout() == proto::ArrayInput::channels_last) return shape;
    constexpr int kMostColours = 4;
    if (shape.size() < 2 || (shape.size() == 3 && shape[0] > kMostColours && shape[2] <= kMostColours)) {
      return BadInput("channels_first needs the shape as it is stored, as in (3, 32, 32), but it is ",
                      ShapeText(shape));
    }
    std::ranges::rotate(shape, shape.begin() + 1);
    return shape;
  }

  absl::StatusOr<Field> NumbersOf(const Field& field) const {
    if (field.kind == Field::kBytes && field.count == 1) {
      const int64_t needed = count_ * BytesOf(spec_.type());
      if (field.bytes.size() == needed) return Field::Numbers(field.bytes, spec_.type());
      const bool encoded = absl::StartsWith(field.bytes, "\xff\xd8\xff") || absl::StartsWith(field.bytes, "\x89PNG");
      return BadRecord("it has ", Count(field.bytes.size(), "byte"), ", but ",
                       proto::ArrayInput::Type_Name(spec_.type()), " of shape ", ShapeText(stored_shape_), " takes ",
                       Grouped(needed), encoded ? R"(; an encoded image needs an "image" input)" : "");
    }
    if (field.kind != Field::kNumbers) return WhyNotNumbers(field);
    const bool is_padded = spec_.has_id_count() && stored_shape_.size() == 1 && field.count < count_;
    // An array of another rank is reshaped, but one of the same rank and other sizes is a mistake.
    const bool differs = field.shape && field.shape->size() == stored_shape_.size() && *field.shape != stored_shape_;
    if (is_padded || (field.count == count_ && !differs)) return field;
    return BadRecord("it has shape ", ShapeText(field.shape ? *field.shape : Shape{field.count}),
                     ", but the input has ", ShapeText(stored_shape_));
  }

  absl::Status EncodeArray(const Field& field, char* out) {
    ASSIGN_OR_RETURN(const Field numbers, NumbersOf(field));
    if (type() == ElementType::kUint8) return Store(numbers, reinterpret_cast<uint8_t*>(out));
    if (type() == ElementType::kInt32) return Store(numbers, reinterpret_cast<int32_t*>(out));
    return Store(numbers, reinterpret_cast<float*>(out));
  }

  template <typename T>
  absl::Status Store(const Field& numbers, T* out) {
    if (spec_.layout() == proto::ArrayInput::channels_last) return Convert(numbers, out);
    planes_.resize(count_ * sizeof(T));
    auto* planes = reinterpret_cast<T*>(planes_.data());
    RETURN_IF_ERROR(Convert(numbers, planes));
    if (const int channels = stored_shape_[0]; channels == 3) {
      Interleave(planes, count_ / 3, std::integral_constant<int, 3>(), out);
    } else {
      Interleave(planes, count_ / channels, channels, out);
    }
    return absl::OkStatus();
  }

  static absl::Status Convert(const Field& numbers, float* out) { return ConvertToFloats(numbers, out); }

  static absl::Status Convert(const Field& numbers, uint8_t* out) {
    if (numbers.type != proto::ArrayInput::uint8) return ConvertToWhole(numbers, UINT8_MAX + 1, out);
    std::memcpy(out, numbers.bytes.data(), numbers.count);
    return absl::OkStatus();
  }

  absl::Status Convert(const Field& numbers, int32_t* out) const {
    std::fill(out + numbers.count, out + count_, 0);
    return ConvertToWhole(numbers, spec_.id_count(), out);
  }

  const proto::ArrayInput& spec_ = prepared_.spec().array();
  Shape stored_shape_;
  int64_t count_ = 0;
  std::vector<char> planes_;
};

}  // namespace

std::unique_ptr<InputEncoder> NewArrayEncoder(proto::PreparedInput prepared) {
  return std::make_unique<ArrayEncoder>(std::move(prepared));
}

}  // namespace halyard
