#include "storage/safetensors.h"

#include "base/json.h"
#include "base/portable.h"
#include "tensor/shape.h"

namespace halyard {
namespace {

// The header's length, then the header, padded so that the data is aligned.
std::string Header(const Checkpoint& checkpoint) {
  Json header = {{"__metadata__", {{"step", absl::StrCat(checkpoint.manifest().progress().step())}}}};
  int64_t offset = 0;
  for (const proto::Variable& variable : checkpoint.manifest().variables()) {
    const int64_t end = offset + ElementCount(variable.shape()) * sizeof(float);
    header[variable.name()] = {{"dtype", "F32"},
                               {"shape", Shape(variable.shape().begin(), variable.shape().end())},
                               {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = JsonText(header);
  const auto length = RoundUp<uint64_t>(text.size(), 8);
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

}  // namespace

absl::Status ExportSafetensors(const Checkpoint& checkpoint, const Path& file) {
  return ReplaceFile(file, [&](const ByteSink& write) {
    RETURN_IF_ERROR(write(Header(checkpoint)));
    for (int variable = 0; variable < checkpoint.manifest().variables_size(); ++variable) {
      RETURN_IF_ERROR(checkpoint.Read(variable, 0, [&](Range, std::span<const float> values) {
        return write({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
      }));
    }
    return absl::OkStatus();
  });
}

}  // namespace halyard
