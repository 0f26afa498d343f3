#include "data/testing/writers.h"

#include <png.h>
#include <turbojpeg.h>
#include <zlib.h>

#include "absl/strings/str_cat.h"
#include "data/readers/tfrecord_checksum.h"

namespace halyard {
namespace {

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
  return bytes + static_cast<char>(value);
}

std::string Delimited(int number, absl::string_view content) {
  return absl::StrCat(Varint(number << 3 | 2), Varint(content.size()), content);
}

template <typename T>
std::string BytesOfNumber(T value) {
  return std::string(AsBytes(&value, 1));
}

int ChannelsOf(const Image& image) { return image.values.size() / image.size.pixels(); }

}  // namespace

std::string Gzipped(absl::string_view bytes, int level) {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  z_stream stream{};
  deflateInit2(&stream, level, Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string BytesFeature(const std::vector<std::string>& values) {
  std::string list;
  for (const std::string& value : values) list += Delimited(1, value);
  return Delimited(1, list);
}

std::string FloatFeature(const std::vector<float>& values) { return Delimited(2, Delimited(1, Raw(values))); }

std::string IntFeature(const std::vector<int64_t>& values) {
  std::string packed;
  for (const int64_t value : values) packed += Varint(value);
  return Delimited(3, Delimited(1, packed));
}

std::string TfExample(const std::vector<std::pair<std::string, std::string>>& features) {
  std::string map;
  for (const auto& [name, feature] : features) map += Delimited(1, Delimited(1, name) + Delimited(2, feature));
  return Delimited(1, map);
}

std::string TfRecord(absl::string_view record) {
  const std::string length = BytesOfNumber<uint64_t>(record.size());
  return absl::StrCat(length, BytesOfNumber(TfRecordChecksum(length)), record, BytesOfNumber(TfRecordChecksum(record)));
}

std::string NpyHeader(absl::string_view dtype, absl::string_view shape, bool fortran_order) {
  std::string dict = absl::StrCat("{'descr': '", dtype, "', 'fortran_order': ", fortran_order ? "True" : "False",
                                  ", 'shape': ", shape, ", }");
  while ((dict.size() + 11) % 64 != 0) dict += ' ';
  return absl::StrCat("\x93NUMPY", BytesOfNumber<uint16_t>(1), BytesOfNumber<uint16_t>(dict.size() + 1), dict, "\n");
}

std::string Png(const Image& image) {
  constexpr png_uint_32 kFormats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};
  png_image png = {.version = PNG_IMAGE_VERSION,
                   .width = static_cast<png_uint_32>(image.size.width),
                   .height = static_cast<png_uint_32>(image.size.height),
                   .format = kFormats[ChannelsOf(image) - 1]};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  png_image_write_to_memory(&png, bytes.data(), &size, 0, image.values.data(), 0, nullptr);
  return bytes.substr(0, size);
}

std::string Jpeg(const Image& image, int quality) {
  const int channels = ChannelsOf(image);
  const int format = channels == 1 ? TJPF_GRAY : channels == 3 ? TJPF_RGB : TJPF_CMYK;
  tjhandle encoder = tjInitCompress();
  unsigned char* data = nullptr;
  unsigned long size = 0;
  tjCompress2(encoder, image.values.data(), image.size.width, 0, image.size.height, format, &data, &size,
              channels == 1 ? TJSAMP_GRAY : TJSAMP_420, quality, 0);
  std::string bytes(AsBytes(data, size));
  tjFree(data);
  tjDestroy(encoder);
  return bytes;
}

Image PlainImage(ImageSize size, const std::vector<uint8_t>& colour) {
  Image image = {size};
  for (int64_t i = 0; i < size.pixels(); ++i) image.values.append_range(colour);
  return image;
}

}  // namespace halyard
