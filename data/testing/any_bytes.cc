#include "data/testing/any_bytes.h"

#include <sys/mman.h>

#include <cmath>

#include "absl/strings/str_replace.h"
#include "base/testing.h"
#include "data/load.h"
#include "data/numbers.h"
#include "data/testing/data_spec_text.h"

namespace halyard {
namespace {

bool IsSound(const Input& input, const char* row) {
  if (input.type == ElementType::kKey) return true;
  for (int64_t at = input.offset; at < input.offset + input.bytes() && input.type != ElementType::kUint8; at += 4) {
    const bool is_id = input.type == ElementType::kInt32;
    if (is_id ? Load<uint32_t>(row + at) >= input.id_count : !std::isfinite(Load<float>(row + at))) return false;
  }
  return true;
}

void ExpectSound(const Examples& examples) {
  for (int64_t row = 0; row < examples.count; ++row) {
    for (const Input& input : examples.inputs) {
      EXPECT_TRUE(IsSound(input, static_cast<const char*>(examples.features) + row * examples.row_bytes)) << input.name;
    }
  }
  const std::span labels(examples.labels, examples.count * examples.label_width);
  EXPECT_TRUE(std::ranges::all_of(labels, [](float label) { return std::isfinite(label); }));
}

}  // namespace

bool LoadsSoundly(absl::string_view bytes, absl::string_view source, absl::string_view more) {
  const Descriptor file(memfd_create("any-bytes", MFD_CLOEXEC));
  EXPECT_OK(WriteAll(file, bytes, "memory"));
  const std::string named = absl::StrReplaceAll(source, {{"FILE", absl::StrCat("/proc/self/fd/", file.get())}});
  const proto::Data data =
      DataSpecFromText(absl::StrCat(R"({"max_bad_records": 100, "train": )", named, more, "}"), "/").value();
  const absl::StatusOr<LoadedData> loaded = LoadData(data, {.quiet = true});
  if (loaded.ok()) ExpectSound(loaded->train.examples());
  EXPECT_TRUE(loaded.ok() || absl::IsInvalidArgument(loaded.status())) << loaded.status();
  return loaded.ok();
}

}  // namespace halyard
