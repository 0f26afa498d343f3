#include "tools/bench/readers/samples.h"

#include <bit>
#include <cmath>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "data/testing/writers.h"

namespace halyard {
namespace {

// A file repeats a block of different records, which is too long for a processor to learn its branches.
constexpr int64_t kBlockBytes = 4 << 20;
constexpr int kNumbers = 6;
constexpr int kCategories = 8;

using Random = std::mt19937_64;
using RecordMaker = std::function<std::string(Random&)>;
using HeaderMaker = std::function<std::string(int64_t records)>;

// The lower the number, the more frequent its word.
std::string Word(Random& random, int different) {
  const auto number = static_cast<int>(std::pow(different, std::uniform_real_distribution()(random)));
  Random letters(number);
  std::string word(3 + letters() % 9, ' ');
  for (char& c : word) c = 'a' + letters() % 26;
  return word;
}

int64_t Number(Random& random, int column) { return random() % (10 << 3 * column); }

std::string Noise(Random& random, int bytes) {
  std::string noise(bytes, '\0');
  for (char& c : noise) c = static_cast<char>(random() % 32 * 8);
  return noise;
}

std::string MixedRow(Random& random) {
  std::string row;
  for (int i = 0; i < kNumbers; ++i) absl::StrAppend(&row, Number(random, i), ",");
  for (int i = 0; i < kCategories; ++i) absl::StrAppend(&row, Word(random, 5 + 5 * i), ",");
  return row + (random() % 4 == 0 ? "yes\n" : "no\n");
}

std::string MixedExample(Random& random) {
  std::vector<std::pair<std::string, std::string>> features = {{"label", IntFeature({random() % 4 == 0})}};
  for (int i = 0; i < kNumbers; ++i)
    features.emplace_back(absl::StrCat("number", i), FloatFeature({0.5F * Number(random, i)}));
  for (int i = 0; i < kCategories; ++i)
    features.emplace_back(absl::StrCat("kind", i), BytesFeature({Word(random, 5 + 5 * i)}));
  return TfRecord(TfExample(features));
}

std::string FloatRow(Random& random) {
  std::string row;
  for (int i = 0; i < 28; ++i) absl::StrAppendFormat(&row, "%.6f,", std::normal_distribution()(random));
  return absl::StrCat(row, random() % 2, "\n");
}

std::string TextRow(Random& random) {
  std::string row = "\"It";
  for (int words = 20 + random() % 100; words > 0; --words)
    absl::StrAppend(&row, random() % 9 == 0 ? ", " : " ", Word(random, 50000));
  return absl::StrCat(row, ".\",", random() % 2, "\n");
}

std::string RawImageExample(Random& random) {
  return TfRecord(
      TfExample({{"image", BytesFeature({Noise(random, 3072)})}, {"label", IntFeature({random() % 2 == 0})}}));
}

// Smooth with some grain, so that it compresses as a photograph does.
Image Photo(Random& random) {
  Image image = PlainImage({375, 500}, {0, 0, 0});
  const double phase = random() % 100;
  for (size_t i = 0; i < image.values.size(); ++i) {
    const int y = i / 1500;
    image.values[i] = 100 + 90 * std::sin(phase + i % 3 + 0.02 * (i % 1500)) * std::cos(0.03 * y) + random() % 40;
  }
  return image;
}

std::string MixedHeader(int64_t) {
  std::string header;
  for (int i = 0; i < kNumbers; ++i) absl::StrAppend(&header, "number", i, ",");
  for (int i = 0; i < kCategories; ++i) absl::StrAppend(&header, "kind", i, ",");
  return header + "label\n";
}

HeaderMaker Fixed(const std::string& header) {
  return [header](int64_t) { return header; };
}

std::string FloatHeader() {
  std::string header;
  for (int i = 0; i < 28; ++i) absl::StrAppend(&header, "x", i, ",");
  return header + "label\n";
}

struct Written {
  int64_t bytes = 0;
  int64_t records = 0;
};

absl::StatusOr<Written> WriteRecords(const Path& file, int64_t bytes, const HeaderMaker& header,
                                     const RecordMaker& record, bool gzip) {
  Random random(1);
  std::string block;
  int64_t records = 0;
  for (; std::ssize(block) < std::min(bytes, kBlockBytes); ++records) block += record(random);
  const int64_t blocks = std::max<int64_t>(bytes / std::ssize(block), 1);
  const Written written = {blocks * std::ssize(block), blocks * records};
  if (gzip) block = Gzipped(block);
  const ByteSource produce = [&](const ByteSink& write) {
    RETURN_IF_ERROR(write(gzip ? Gzipped(header(written.records)) : header(written.records)));
    for (int64_t i = 0; i < blocks; ++i) RETURN_IF_ERROR(write(block));
    return absl::OkStatus();
  };
  // On disk now, so that writing it back does not run beside the measurement.
  RETURN_IF_ERROR(ReplaceFile(file, produce, Durability::kPowerLoss));
  return written;
}

auto OneFile(const HeaderMaker& header, const RecordMaker& record, bool gzip = false) {
  return [=](const Path& folder, int64_t bytes) -> absl::StatusOr<int64_t> {
    ASSIGN_OR_RETURN(const Written written, WriteRecords(folder / "data", bytes, header, record, gzip));
    return written.bytes;
  };
}

// `header` takes the number of examples, and whether it is that of the labels, which are bytes.
auto Arrays(std::string (*header)(int64_t, bool), const RecordMaker& record) {
  return [=](const Path& folder, int64_t bytes) -> absl::StatusOr<int64_t> {
    const HeaderMaker of_features = [&](int64_t count) { return header(count, false); };
    ASSIGN_OR_RETURN(const Written written, WriteRecords(folder / "data", bytes, of_features, record, false));
    RETURN_IF_ERROR(ReplaceFile(folder / "labels", header(written.records, true) + std::string(written.records, 1)));
    return written.bytes;
  };
}

std::string NpyStart(int64_t count, bool labels) {
  return NpyHeader(labels ? "|u1" : "<f4", absl::StrCat("(", count, labels ? ",)" : ", 128)"));
}

std::string IdxStart(int64_t count, bool labels) {
  std::vector<uint32_t> words = {labels ? 0x801U : 0x803U, static_cast<uint32_t>(count), 28, 28};
  words.resize(labels ? 2 : 4);
  for (uint32_t& word : words) word = std::byteswap(word);
  return Raw(words);
}

std::string FloatVector(Random& random) {
  std::vector<float> values(128);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return Raw(values);
}

auto ImageFiles(const RecordMaker& encode) {
  return [=](const Path& folder, int64_t bytes) -> absl::StatusOr<int64_t> {
    Random random(1);
    const std::string photos[] = {encode(random), encode(random)};
    int64_t written = 0;
    for (int i = 0; written < bytes; written += photos[i++ % 2].size()) {
      const Path file = folder / "data" / absl::StrCat(i % 10) / absl::StrCat(i, ".jpg");
      RETURN_IF_ERROR(MakeFolders(file.parent_path()));
      RETURN_IF_ERROR(ReplaceFile(file, photos[i % 2], Durability::kProcessCrash));
    }
    return written;
  };
}

}  // namespace

std::vector<Sample> Samples() {
  const std::string csv = R"("train": {"csv": {"files": "data"}}, )";
  const std::string tfrecord = R"("train": {"tfrecord": {"files": "data"}}, )";
  const std::string mixed = R"("inputs": [{"name": "n", "numeric": {"columns": ["number*"], "standardize": true}},
                                          {"name": "c", "categorical": {"columns": ["kind*"]}}])";
  const std::string raw =
      R"("inputs": [{"array": {"column": "image", "shape": [3, 32, 32], "type": "uint8", "layout": "channels_first"}}])";
  const std::string photos = R"("train": {"images": {"folders": "data"}}, "inputs": [{"image": {"size": 128}}])";
  return {
      {"csv-mixed", csv + mixed, OneFile(MixedHeader, MixedRow)},
      {"csv-mixed-gzip", csv + mixed, OneFile(MixedHeader, MixedRow, /*gzip=*/true)},
      {"csv-floats", csv + R"("inputs": [{"numeric": {"columns": ["*"], "standardize": true}}])",
       OneFile(Fixed(FloatHeader()), FloatRow)},
      {"csv-text", csv + R"("inputs": [{"text": {"column": "text"}}])", OneFile(Fixed("text,label\n"), TextRow)},
      {"tfrecord-mixed", tfrecord + mixed, OneFile(Fixed(""), MixedExample)},
      {"tfrecord-raw", tfrecord + raw, OneFile(Fixed(""), RawImageExample)},
      {"tfrecord-raw-gzip", tfrecord + raw, OneFile(Fixed(""), RawImageExample, /*gzip=*/true)},
      {"cifar10", R"("train": {"cifar10": {"files": "data"}})",
       OneFile(Fixed(""), [](Random& random) { return '\1' + Noise(random, 3072); })},
      {"npy", R"("train": {"npy": {"features": "data", "labels": "labels"}})", Arrays(NpyStart, FloatVector)},
      {"idx", R"("train": {"idx": {"images": "data", "labels": "labels"}})",
       Arrays(IdxStart, [](Random& random) { return Noise(random, 28 * 28); })},
      {"jpeg", photos, ImageFiles([](Random& random) { return Jpeg(Photo(random), 90); })},
      {"png", photos, ImageFiles([](Random& random) { return Png(Photo(random)); })},
  };
}

}  // namespace halyard
