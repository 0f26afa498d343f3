// Safetensors files, and the two files of a checkpoint. An input's first byte says which it is.
#include "base/fuzzing.h"
#include "base/testing.h"
#include "storage/safetensors.h"

namespace halyard {
namespace {

constexpr const char* kFiles[] = {"checkpoint/manifest.json", "checkpoint/state.sst", "model.safetensors"};

struct Originals {
  Originals() {
    proto::Manifest manifest;
    manifest.add_planes("value");
    for (const char* name : {"a/kernel", "a/bias"}) {
      proto::Variable& variable = *manifest.add_variables();
      variable.set_name(name);
      variable.add_shape(5);
      variable.set_constant(0);
    }
    const auto ones = [](int, Range piece, float* values) {
      return std::fill_n(values, piece.size(), 1.0F), absl::OkStatus();
    };
    EXPECT_OK(WriteCheckpoint(folder / "checkpoint", manifest, ones));
    EXPECT_OK(ExportSafetensors(Checkpoint::Open(folder / "checkpoint").value(), folder / kFiles[2]));
    for (const char* file : kFiles) inputs.push_back(static_cast<char>(inputs.size()) + ReadTestFile(folder / file));
  }

  const Path folder = ScratchFolder();
  std::vector<std::string> inputs;
};

const Originals& TheOriginals() {
  static const auto* const originals = new Originals;
  return *originals;
}

bool ReadsWhole(const Weights& weights) {
  std::vector<float> values;
  return std::ranges::all_of(weights.Names(), [&](const std::string& name) {
    values.resize(std::min(ElementCount(weights.ShapeOf(name)), kPieceFloats));
    return weights.Read(name, {0, std::ssize(values)}, values.data()).ok();
  });
}

}  // namespace

std::vector<std::string> FuzzSeeds() { return TheOriginals().inputs; }

bool Fuzz(absl::string_view input) {
  if (input.empty()) return false;
  const Originals& originals = TheOriginals();
  const size_t kind = static_cast<uint8_t>(input[0]) % std::size(kFiles);
  for (size_t file = 0; file < std::size(kFiles); ++file) {
    WriteTestFile(originals.folder / kFiles[file],
                  (file == kind ? input : absl::string_view(originals.inputs[file])).substr(1));
  }
  if (kind == 2) {
    const absl::StatusOr<std::unique_ptr<Weights>> weights = OpenSafetensors(originals.folder / kFiles[kind]);
    EXPECT_TRUE(weights.ok() || absl::IsInvalidArgument(weights.status())) << weights.status();
    return weights.ok() && ReadsWhole(**weights);
  }
  absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(originals.folder / "checkpoint");
  const bool verified = checkpoint.ok() && checkpoint->Verify().ok();
  EXPECT_EQ(verified, input.substr(1) == originals.inputs[kind].substr(1));
  return checkpoint.ok() && ReadsWhole(*WeightsOf(*std::move(checkpoint))) && verified;
}

}  // namespace halyard
