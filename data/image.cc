#include "data/image.h"

#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <csetjmp>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/portable.h"
#include "base/text.h"
#include "data/record.h"

namespace halyard {
namespace {

// The weights of red and green in grey, in 100,000ths, as JPEG has them.
constexpr int kRedWeight = 29900;
constexpr int kGreenWeight = 58700;

absl::Status CheckSize(ImageSize size) {
  if (size.pixels() > 0 && size.pixels() <= kMaxImagePixels) return absl::OkStatus();
  return BadRecord("the image has ", size.height, " by ", size.width, " pixels; it may have from 1 to ",
                   Grouped(kMaxImagePixels));
}

// JPEG holds inks inverted, so a colour is the product of its ink and black.
void ConvertInks(int channels, Image& image) {
  uint8_t* out = image.values.data();
  for (int64_t pixel = 0; pixel < image.size.pixels(); ++pixel) {
    const uint8_t* inks = &image.values[4 * pixel];
    int rgb[3];
    for (int i = 0; i < 3; ++i) rgb[i] = (inks[i] * inks[3] + 127) / 255;
    if (channels == 1) {
      *out++ = (kRedWeight * rgb[0] + kGreenWeight * rgb[1] + (100000 - kRedWeight - kGreenWeight) * rgb[2]) / 100000;
    } else {
      out = std::copy_n(rgb, 3, out);
    }
  }
  image.values.resize(image.size.pixels() * channels);
}

absl::StatusOr<Image> DecodeJpeg(absl::string_view bytes, int channels, ImageSize enough) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  if (!decoder) return Failure("cannot start the JPEG decoder");
  const auto damaged = [&] { return BadRecord("the JPEG is damaged: ", tjGetErrorStr2(decoder.get())); };
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  ImageSize full;
  int sampling = 0;
  int colours = 0;
  // A warning about the header, such as stray bytes before a marker, costs no pixel.
  if (tjDecompressHeader3(decoder.get(), data, bytes.size(), &full.width, &full.height, &sampling, &colours) != 0 &&
      full.pixels() == 0) {
    return damaged();
  }
  RETURN_IF_ERROR(CheckSize(full));
  Image image = {full};
  for (int divisor = 2; divisor <= 8 && enough.pixels() > 0; divisor *= 2) {
    if (full.height / divisor < enough.height || full.width / divisor < enough.width) break;
    image.size = {DivideUp(full.height, divisor), DivideUp(full.width, divisor)};
  }
  const bool has_inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
  const int format = has_inks ? TJPF_CMYK : channels == 1 ? TJPF_GRAY : TJPF_RGB;
  image.values.resize(image.size.pixels() * tjPixelSize[format]);
  if (tjDecompress2(decoder.get(), data, bytes.size(), image.values.data(), image.size.width, /*pitch=*/0,
                    image.size.height, format, TJFLAG_ACCURATEDCT | TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS) != 0) {
    return damaged();
  }
  if (has_inks) ConvertInks(channels, image);
  return image;
}

// libpng reports errors by longjmp, so what needs a destructor lives here and not in the functions that call it.
class PngDecoder {
 public:
  explicit PngDecoder(absl::string_view bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::StatusOr<Image> Decode(int channels) {
    if (info_ == nullptr) return Failure("cannot start the PNG decoder");
    if (ReadHeader()) {
      RETURN_IF_ERROR(CheckSize(image_.size));
      image_.values.resize(image_.size.pixels() * channels);
      if (ReadPixels(channels)) return std::move(image_);
    }
    return BadRecord("the PNG is damaged: ", error_);
  }

 private:
  static void Fail(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->error_ = message;
    png_longjmp(png, 1);
  }

  static void Read(png_structp png, png_bytep out, size_t count) {
    absl::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is truncated");
    std::copy_n(unread.data(), count, out);
    unread.remove_prefix(count);
  }

  bool ReadHeader() {
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_read_fn(png_, this, Read);
    // Passes over profiles and text, which may be compressed without bound.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    image_.size = {static_cast<int>(png_get_image_height(png_, info_)),
                   static_cast<int>(png_get_image_width(png_, info_))};
    return true;
  }

  bool ReadPixels(int channels) {
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_expand(png_);
    png_set_scale_16(png_);
    png_set_strip_alpha(png_);
    if (channels == 3) png_set_gray_to_rgb(png_);
    if (channels == 1) png_set_rgb_to_gray_fixed(png_, PNG_ERROR_ACTION_NONE, kRedWeight, kGreenWeight);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const size_t row_bytes = image_.size.width * channels;
    if (png_get_rowbytes(png_, info_) != row_bytes) png_error(png_, "its kind of pixel is unknown");
    for (int row = 0; row < passes * image_.size.height; ++row) {
      png_read_row(png_, &image_.values[row % image_.size.height * row_bytes], nullptr);
    }
    return true;
  }

  absl::string_view unread_;
  std::string error_;
  Image image_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

absl::StatusOr<Image> DecodeImage(absl::string_view bytes, int channels, ImageSize enough) {
  if (absl::StartsWith(bytes, "\xff\xd8\xff")) return DecodeJpeg(bytes, channels, enough);
  if (absl::StartsWith(bytes, "\x89PNG")) return PngDecoder(bytes).Decode(channels);
  return BadRecord(bytes.empty() ? "the image is empty" : "it is neither a JPEG nor a PNG image");
}

bool IsNamedLikeAnImage(const Path& path) {
  constexpr absl::string_view kExtensions[] = {".jpg",  ".jpeg", ".jpe",  ".jfif", ".png",  ".gif", ".bmp", ".tif",
                                               ".tiff", ".webp", ".heic", ".heif", ".avif", ".ppm", ".pgm"};
  return std::ranges::contains(kExtensions, absl::AsciiStrToLower(path.extension().string()));
}

}  // namespace halyard
