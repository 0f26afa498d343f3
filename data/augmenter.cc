#include "data/augmenter.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/random.h"
#include "data/resize.h"

namespace halyard {
namespace {

enum Draw : uint64_t { kScale, kTop, kLeft, kMirror, kUpend };

bool IsImage(const Input& input) {
  const bool holds_ids = input.id_count > 0 || input.type == ElementType::kKey;
  return !holds_ids && (input.shape.size() == 2 || input.shape.size() == 3);
}

// Where along an axis the source's first pixel lands. The source, padded, covers the output or lies wholly inside it.
int64_t DrawShift(uint64_t bits, int64_t source, int64_t output, int64_t padding) {
  const int64_t slack = output - (source + 2 * padding);
  return padding + std::min<int64_t>(slack, 0) + static_cast<int64_t>(bits % (std::abs(slack) + 1));
}

template <int kPixelBytes>
void CopyBackwards(const char* from, int64_t pixels, int64_t pixel_bytes, char* out) {
  const int64_t size = kPixelBytes > 0 ? kPixelBytes : pixel_bytes;
  for (int64_t i = 0; i < pixels; ++i) std::memcpy(out + i * size, from + (pixels - 1 - i) * size, size);
}

// Copies of a size that is known at compile time are a few moves, and others a call.
auto BackwardsCopier(int64_t pixel_bytes) {
  switch (pixel_bytes) {
    case 1:
      return CopyBackwards<1>;
    case 3:
      return CopyBackwards<3>;
    case 4:
      return CopyBackwards<4>;
    case 12:
      return CopyBackwards<12>;
    default:
      return CopyBackwards<0>;
  }
}

}  // namespace

absl::StatusOr<Augmenter> Augmenter::Create(const proto::Augment& spec, const Examples& examples) {
  std::vector<Input> images = examples.inputs;
  std::erase_if(images,
                [&](const Input& input) { return spec.has_input() ? input.name != spec.input() : !IsImage(input); });
  if (images.size() > 1) return BadInput("there are several images; name one as its \"input\"");
  if (images.empty() || !IsImage(images[0])) {
    return BadInput("it needs an input of shape (height, width) or (height, width, channels)");
  }
  if (spec.pad_and_crop() >= std::min(images[0].shape[0], images[0].shape[1])) {
    return BadInput("pad_and_crop of ", spec.pad_and_crop(), " could leave nothing of an image of shape ",
                    ShapeText(images[0].shape));
  }
  return Augmenter(spec, images[0], examples.row_bytes);
}

Augmenter::Augmenter(proto::Augment spec, Input input, int64_t row_bytes)
    : spec_(std::move(spec)),
      input_(std::move(input)),
      row_bytes_(row_bytes),
      size_{static_cast<int>(input_.shape[0]), static_cast<int>(input_.shape[1])},
      channels_(input_.shape.size() == 3 ? input_.shape[2] : 1),
      pixel_bytes_(channels_ * ElementBytes(input_.type)) {}

void Augmenter::Apply(const char* row, uint64_t key, char* out) {
  const int64_t image_end = input_.offset + input_.bytes();
  std::memcpy(out, row, input_.offset);
  std::memset(out + input_.offset, 0, input_.bytes());
  std::memcpy(out + image_end, row + image_end, row_bytes_ - image_end);

  const double scale = std::lerp(spec_.resize().min(), spec_.resize().max(), RandomUnit(key, kScale));
  const auto scaled = [&](int side) { return std::max(static_cast<int>(std::lround(side * scale)), 1); };
  const ImageSize source = {scaled(size_.height), scaled(size_.width)};
  const char* image = source == size_ ? row + input_.offset : Resized(row + input_.offset, source);

  const int64_t top = DrawShift(RandomBits(key, kTop), source.height, size_.height, spec_.pad_and_crop());
  const int64_t left = DrawShift(RandomBits(key, kLeft), source.width, size_.width, spec_.pad_and_crop());
  const auto flips = [&](proto::Augment::Flip other_way, Draw draw) {
    return spec_.has_flip() && spec_.flip() != other_way && RandomBits(key, draw) % 2 == 1;
  };
  const bool mirror = flips(proto::Augment::vertical, kMirror);
  const bool upend = flips(proto::Augment::horizontal, kUpend);

  const int64_t first_x = std::max<int64_t>(left, 0);
  const int64_t end_x = std::min<int64_t>(left + source.width, size_.width);
  if (first_x >= end_x) return;
  const auto copy_backwards = BackwardsCopier(pixel_bytes_);
  for (int64_t y = std::max<int64_t>(top, 0); y < std::min<int64_t>(top + source.height, size_.height); ++y) {
    const char* from = image + ((y - top) * source.width + first_x - left) * pixel_bytes_;
    char* line = out + input_.offset + (upend ? size_.height - 1 - y : y) * size_.width * pixel_bytes_;
    if (mirror) {
      copy_backwards(from, end_x - first_x, pixel_bytes_, line + (size_.width - end_x) * pixel_bytes_);
    } else {
      std::memcpy(line + first_x * pixel_bytes_, from, (end_x - first_x) * pixel_bytes_);
    }
  }
}

const char* Augmenter::Resized(const char* image, ImageSize size) {
  resized_.resize(size.pixels() * pixel_bytes_);
  const auto resize = [&]<typename T>(T) {
    Resize(ImageView<T>{reinterpret_cast<const T*>(image), size_, channels_}, size,
           reinterpret_cast<T*>(resized_.data()));
  };
  input_.type == ElementType::kUint8 ? resize(uint8_t{}) : resize(float{});
  return resized_.data();
}

}  // namespace halyard
