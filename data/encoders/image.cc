#include "data/image.h"

#include "data/encoders/encoder.h"
#include "data/resize.h"

namespace halyard {
namespace {

class ImageEncoder : public InputEncoder {
 public:
  using InputEncoder::InputEncoder;

  absl::Status Adapt(Fields first) override {
    ImageSize size = WantedSize();
    if (size.pixels() == 0) {
      Image room;
      const absl::StatusOr<ImageView<uint8_t>> image = View(first[0], room);
      if (!image.ok()) return Located(image.status());
      size = image->size;
    }
    set_shape({size.height, size.width, spec_.channels()});
    return absl::OkStatus();
  }

  ElementType type() const override { return ElementType::kUint8; }
  bool IsSlow() const override { return true; }

  absl::Status Encode(Fields fields, char* out) override {
    return Located(EncodeImage(fields[0], reinterpret_cast<uint8_t*>(out)));
  }

  absl::Status Restore() override {
    return Require(prepared_.shape_size() == 3 && prepared_.shape(2) == spec_.channels() && spec_.channels() != 2);
  }

 private:
  ImageSize WantedSize() const { return spec_.size().empty() ? ImageSize() : ImageSize{spec_.size(0), spec_.size(1)}; }

  absl::Status Located(const absl::Status& status) const {
    return spec_.column() == kFeaturesColumn ? status : InColumn(spec_.column(), status);
  }

  absl::StatusOr<ImageView<uint8_t>> View(const Field& field, Image& room) const {
    const int channels = spec_.channels();
    if (field.kind == Field::kBytes && field.count == 1) {
      ASSIGN_OR_RETURN(room, DecodeImage(field.bytes, channels, WantedSize()));
      return ImageView<uint8_t>{room.values.data(), room.size, channels};
    }
    if (field.kind != Field::kNumbers || field.shape == nullptr) {
      return BadRecord(field.count == 0 ? "the image is missing" : "it is not one encoded image");
    }
    const Shape& shape = *field.shape;
    if (field.type != proto::ArrayInput::uint8 || shape.size() < 2 || field.count != shape[0] * shape[1] * channels) {
      return BadRecord("it is an array of ", proto::ArrayInput::Type_Name(field.type), " of shape ", ShapeText(shape),
                       ", but the input needs uint8 of shape (height, width, ", channels, ")");
    }
    return ImageView<uint8_t>{reinterpret_cast<const uint8_t*>(field.bytes.data()),
                              {static_cast<int>(shape[0]), static_cast<int>(shape[1])},
                              channels};
  }

  absl::Status EncodeImage(const Field& field, uint8_t* out) const {
    Image room;
    ASSIGN_OR_RETURN(const ImageView<uint8_t> image, View(field, room));
    const ImageSize size = {static_cast<int>(prepared_.shape(0)), static_cast<int>(prepared_.shape(1))};
    if (image.size == size) {
      std::memcpy(out, image.values, size.pixels() * image.channels);
    } else if (spec_.size().empty()) {
      return BadRecord("the image is ", image.size.height, " by ", image.size.width, " pixels, but the first was ",
                       size.height, " by ", size.width, R"(; give the input a "size" to resize all to)");
    } else {
      Resize(spec_.fit() == proto::ImageInput::crop ? image.CroppedLike(size) : image, size, out);
    }
    return absl::OkStatus();
  }

  const proto::ImageInput& spec_ = prepared_.spec().image();
};

}  // namespace

std::unique_ptr<InputEncoder> NewImageEncoder(proto::PreparedInput prepared) {
  return std::make_unique<ImageEncoder>(std::move(prepared));
}

}  // namespace halyard
