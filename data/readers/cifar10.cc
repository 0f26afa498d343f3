// CIFAR-10's binary version: for each image a byte of label, and then its red, green and blue planes of 32 by 32.
#include "data/input_file.h"
#include "data/source.h"

namespace halyard {
namespace {

constexpr int kSide = 32;
constexpr int kPixels = kSide * kSide;
constexpr int kChannels = 3;
constexpr int kClasses = 10;
constexpr int64_t kRecordBytes = 1 + kChannels * kPixels;

class Cifar10Reader : public RecordReader {
 public:
  explicit Cifar10Reader(InputFile file) : file_(std::move(file)) {}

  const Names& columns() const override { return columns_; }
  std::string Name() const override { return file_.name(); }

  std::string Where() const override {
    return absl::StrCat(Name(), ", record ", offset_ / kRecordBytes + 1, " at offset ", offset_);
  }

  absl::StatusOr<bool> Next(std::span<const int> wanted, Field* fields) override {
    offset_ = file_.offset();
    ASSIGN_OR_RETURN(const absl::string_view record, file_.Peek(kRecordBytes));
    if (record.empty()) return false;
    if (record.size() < kRecordBytes) {
      return BadInput(Where(), ": the file ends inside this record, so it is truncated or not CIFAR-10's");
    }
    file_.Skip(kRecordBytes);
    if (const int label = static_cast<uint8_t>(record[0]); label >= kClasses) {
      return BadRecord("its label is ", label, ", but CIFAR-10's are from 0 to 9");
    }
    const char* planes = &record[1];
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      for (int channel = 0; channel < kChannels; ++channel) {
        image_[pixel * kChannels + channel] = planes[channel * kPixels + pixel];
      }
    }
    const Field both[] = {Field::Numbers({image_, sizeof image_}, proto::ArrayInput::uint8, &shape_),
                          Field::Numbers(record.substr(0, 1), proto::ArrayInput::uint8)};
    for (const int column : wanted) *fields++ = both[column];
    return true;
  }

 private:
  const Names columns_ = {kFeaturesColumn, kLabelColumn};
  const Shape shape_ = {kSide, kSide, kChannels};
  InputFile file_;
  int64_t offset_ = 0;
  char image_[kPixels * kChannels] = {};
};

absl::StatusOr<std::unique_ptr<RecordReader>> Open(const Path& path, const ColumnHints&) {
  ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  ASSIGN_OR_RETURN(const absl::string_view start, file.Peek(kRecordBytes));
  if (start.empty()) return BadInput(file.name(), " is empty");
  if (const absl::string_view format = ForeignFormatOf(start); !format.empty()) {
    return BadInput(file.name(), " is ", format, "; give the .bin files of CIFAR-10's binary version");
  }
  return std::make_unique<Cifar10Reader>(std::move(file));
}

const ReaderRegistration kCifar10(proto::Source::kCifar10, [](const proto::Source& source) {
  return OneForEachFile(source.cifar10().files(), Open);
});

}  // namespace
}  // namespace halyard
