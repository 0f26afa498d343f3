#include "data/testing/any_bytes.h"

#include <sys/mman.h>

#include <cmath>
#include <cstdlib>

#include "absl/strings/str_replace.h"
#include "base/console.h"
#include "data/load.h"
#include "data/testing/data_spec_text.h"
#include "data/testing/writers.h"

namespace halyard {
namespace {

constexpr char kColumnInputs[] = R"(
    {"name": "n", "numeric": {"columns": ["n"], "standardize": true, "missing": "mean"}},
    {"name": "c", "categorical": {"columns": ["c"]}},
    {"name": "t", "text": {"column": "t", "length": 4}})";

std::string SpecFor(Parser parser) {
  switch (parser) {
    case Parser::kCsv:
      return absl::StrCat(R"({"csv": {"files": "FILE"}}, "columns": ["n", "c", "t", "label"], "inputs": [)",
                          kColumnInputs, "]");
    case Parser::kTfRecord:
    case Parser::kTfExample:
      return absl::StrCat(
          R"({"tfrecord": {"files": "FILE"}}, "columns": ["n", "c", "t", "a", "label"], "inputs": [)", kColumnInputs,
          R"(, {"name": "a", "array": {"column": "a", "shape": [4], "type": "int16", "id_count": 9}}])");
    case Parser::kNpy:
      return R"({"npy": {"features": "FILE", "labels": "FILE"}})";
    case Parser::kIdx:
      return R"({"idx": {"images": "FILE", "labels": "FILE"}})";
    case Parser::kCifar10:
      return R"({"cifar10": {"files": "FILE"}})";
    case Parser::kImage:
      return R"({"tfrecord": {"files": "FILE"}}, "inputs": [{"image": {"column": "image", "size": [3, 5], "fit": "crop"}}])";
  }
  return "";
}

// Random bytes would never get past a checksum, so what lies behind one is given a valid frame.
std::string FileFor(Parser parser, absl::string_view bytes) {
  if (parser == Parser::kTfExample) return TfRecord(bytes);
  if (parser != Parser::kImage) return std::string(bytes);
  return TfRecord(TfExample({{"image", BytesFeature({std::string(bytes)})}, {"label", IntFeature({0})}}));
}

absl::Status CheckValues(const Examples& examples) {
  for (const Input& input : examples.inputs) {
    for (int64_t row = 0; row < examples.count && input.type != ElementType::kUint8; ++row) {
      const char* values = static_cast<const char*>(examples.features) + row * examples.row_bytes + input.offset;
      for (int64_t at = 0; at < input.bytes(); at += 4) {
        const bool sound = input.type == ElementType::kInt32 ? Load<uint32_t>(values + at) < input.id_count
                                                             : std::isfinite(Load<float>(values + at));
        if (!sound) return Failure("example ", row, " has an unsound value in ", input.name);
      }
    }
  }
  const std::span labels(examples.labels, examples.count * examples.label_width);
  return std::ranges::all_of(labels, [](float label) { return std::isfinite(label); })
             ? absl::OkStatus()
             : Failure("a label is not finite");
}

}  // namespace

absl::Status LoadAnyBytes(Parser parser, absl::string_view bytes) {
  const Descriptor file(memfd_create("any-bytes", MFD_CLOEXEC));
  RETURN_IF_ERROR(WriteAll(file, FileFor(parser, bytes), "memory"));
  const std::string spec = absl::StrReplaceAll(SpecFor(parser), {{"FILE", absl::StrCat("/proc/self/fd/", file.get())}});
  const auto data = DataSpecFromText(absl::StrCat(R"({"max_bad_records": 100, "train": )", spec, "}"), "/");
  if (!data.ok()) return Failure(data.status().message());
  ASSIGN_OR_RETURN(const LoadedData loaded, LoadData(*data, {.quiet = true}));
  return CheckValues(loaded.train.examples());
}

int FuzzParser(Parser parser, const uint8_t* bytes, size_t size) {
  const absl::Status status = LoadAnyBytes(parser, AsBytes(bytes, size));
  if (status.ok() || absl::IsInvalidArgument(status)) return 0;
  Warn(status.ToString());
  std::abort();
}

}  // namespace halyard
