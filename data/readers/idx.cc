// IDX: two zero bytes, the element type, the rank, a 32-bit size for each axis, and the values; all big-endian.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/text.h"
#include "data/input_file.h"
#include "data/source.h"

namespace halyard {
namespace {

template <typename T>
T FromBigEndian(const char* bytes) {
  std::array<char, sizeof(T)> reversed;
  std::reverse_copy(bytes, bytes + sizeof(T), reversed.begin());
  return std::bit_cast<T>(reversed);
}

struct ElementFormat {
  int code;
  int bytes;
  void (*to_floats)(const char* in, int64_t count, float* out);
};

template <typename T>
constexpr ElementFormat FormatOf(int code) {
  return {code, sizeof(T), [](const char* in, int64_t count, float* out) {
            for (int64_t i = 0; i < count; ++i) out[i] = static_cast<float>(FromBigEndian<T>(in + i * sizeof(T)));
          }};
}

constexpr int kUnsignedByte = 0x08;
constexpr ElementFormat kFormats[] = {FormatOf<uint8_t>(kUnsignedByte), FormatOf<int8_t>(0x09), FormatOf<int16_t>(0x0b),
                                      FormatOf<int32_t>(0x0c),          FormatOf<float>(0x0d),  FormatOf<double>(0x0e)};

class IdxFile {
 public:
  static absl::StatusOr<IdxFile> Open(const Path& path) {
    ASSIGN_OR_RETURN(InputFile input, InputFile::Open(path));
    IdxFile file(std::move(input));
    RETURN_IF_ERROR(file.ReadHeader());
    return file;
  }

  int64_t examples() const { return examples_; }
  const Shape& example_shape() const { return example_shape_; }
  bool holds_bytes() const { return format_->code == kUnsignedByte; }

  absl::Status ReadBytes(char* out) {
    RETURN_IF_ERROR(ReadValues(out, 0, Values()));
    return CheckEnd();
  }

  absl::Status ReadFloats(float* out) {
    constexpr int64_t kValuesAtOnce = 1 << 16;
    std::vector<char> raw(kValuesAtOnce * format_->bytes);
    for (int64_t done = 0, total = Values(); done < total; done += kValuesAtOnce) {
      const int64_t count = std::min(kValuesAtOnce, total - done);
      RETURN_IF_ERROR(ReadValues(raw.data(), done, count));
      format_->to_floats(raw.data(), count, out + done);
      const float* bad = std::find_if(out + done, out + done + count, [](float x) { return !std::isfinite(x); });
      if (bad != out + done + count) {
        return BadInput(Name(), ": example ", (bad - out) / ElementCount(example_shape_), " holds ", *bad);
      }
    }
    return CheckEnd();
  }

 private:
  explicit IdxFile(InputFile input) : input_(std::move(input)) {}

  std::string Name() const { return input_.path().string(); }
  int64_t Values() const { return examples_ * ElementCount(example_shape_); }

  absl::Status ReadHeader() {
    unsigned char magic[4] = {};
    ASSIGN_OR_RETURN(const int64_t count, input_.Read(magic, sizeof magic));
    if (count == 0) return BadInput(Name(), " is empty");
    format_ = std::ranges::find(kFormats, magic[2], &ElementFormat::code);
    if (magic[0] != 0 || magic[1] != 0 || format_ == std::end(kFormats) || magic[3] == 0) {
      return BadInput(Name(), " is not an IDX file: it does not start with two zero bytes, a type and a rank");
    }
    Shape shape(magic[3]);
    for (int64_t& size : shape) {
      char bytes[4];
      ASSIGN_OR_RETURN(const int64_t read, input_.Read(bytes, sizeof bytes));
      if (read < sizeof bytes) return BadInput(Name(), " is truncated: it ends inside its header");
      size = FromBigEndian<uint32_t>(bytes);
    }
    if (ElementCount(shape) == 0) return BadInput(Name(), " holds no values: its shape is ", ShapeText(shape));
    examples_ = shape[0];
    example_shape_ = shape.size() == 1 ? Shape{1} : Shape(shape.begin() + 1, shape.end());
    if (ElementCount(example_shape_) <= kMaxElements) return absl::OkStatus();
    return BadInput(Name(), ": an example of shape ", ShapeText(example_shape_), " has more than ",
                    Grouped(kMaxElements), " values");
  }

  absl::Status ReadValues(char* out, int64_t done, int64_t count) {
    ASSIGN_OR_RETURN(const int64_t bytes, input_.Read(out, count * format_->bytes));
    if (bytes == count * format_->bytes) return absl::OkStatus();
    return BadInput(Name(), " is truncated: its header promises ", Count(examples_, "example"), ", but it ends after ",
                    Grouped((done + bytes / format_->bytes) / ElementCount(example_shape_)));
  }

  // Also makes zlib check the gzip checksum.
  absl::Status CheckEnd() {
    char extra = 0;
    ASSIGN_OR_RETURN(const int64_t count, input_.Read(&extra, 1));
    if (count == 0) return absl::OkStatus();
    return BadInput(Name(), " goes on after the ", Count(examples_, "example"), " that its header promises");
  }

  InputFile input_;
  const ElementFormat* format_ = nullptr;
  int64_t examples_ = 0;
  Shape example_shape_;
};

absl::StatusOr<Dataset> Read(const proto::Source& source) {
  ASSIGN_OR_RETURN(IdxFile images, IdxFile::Open(source.idx().images()));
  ASSIGN_OR_RETURN(IdxFile labels, IdxFile::Open(source.idx().labels()));
  if (images.examples() != labels.examples()) {
    return BadInput(source.idx().images(), " has ", Count(images.examples(), "example"), ", but ",
                    source.idx().labels(), " has ", Count(labels.examples(), "label"));
  }
  proto::DatasetInfo info;
  info.set_examples(images.examples());
  info.mutable_feature_shape()->Add(images.example_shape().begin(), images.example_shape().end());
  info.set_features_are_bytes(images.holds_bytes());
  info.set_label_width(ElementCount(labels.example_shape()));
  ASSIGN_OR_RETURN(Dataset dataset, In(source.idx().images(), Dataset::Allocate(info)));
  RETURN_IF_ERROR(labels.ReadFloats(dataset.labels()));
  RETURN_IF_ERROR(images.holds_bytes() ? images.ReadBytes(dataset.features())
                                       : images.ReadFloats(reinterpret_cast<float*>(dataset.features())));
  return dataset;
}

const ReaderRegistration kIdx(proto::Source::kIdx, Read);

}  // namespace
}  // namespace halyard
