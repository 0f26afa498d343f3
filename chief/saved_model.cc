#include "chief/saved_model.h"

#include "data/preprocessor.h"
#include "job/job.h"
#include "job/proto_json.h"
#include "nn/onnx/export.h"

namespace halyard {
namespace {

absl::StatusOr<Mapping> ReadVariables(const Checkpoint& checkpoint, const Model& model) {
  const Layout& layout = model.layout;
  const Variables& saved = checkpoint.manifest().variables();
  const auto same = [](const proto::Variable& a, const proto::Variable& b) {
    return a.name() == b.name() && std::ranges::equal(a.shape(), b.shape()) && a.has_table() == b.has_table();
  };
  ASSIGN_OR_RETURN(Mapping values, Mapping::Allocate(Range{0, model.FlatFloats()}.bytes()));
  for (int i = 0; i < layout.variables().size(); ++i) {
    const proto::Variable& variable = layout.variables()[i];
    const auto found = std::ranges::find_if(saved, std::bind_front(same, variable));
    if (found == saved.end() || saved.size() != layout.variables().size() ||
        (variable.has_table() && checkpoint.layout().TableNumberOf(found - saved.begin()) != layout.TableNumberOf(i))) {
      return BadInput(checkpoint.folder().string(), " does not hold the variables of the model in its job.json");
    }
    float* next = values.data<float>() + layout.range(i).begin;
    RETURN_IF_ERROR(checkpoint.Read(found - saved.begin(), /*plane=*/0, [&](Range, std::span<const float> piece) {
      next = std::copy(piece.begin(), piece.end(), next);
      return absl::OkStatus();
    }));
  }
  return values;
}

}  // namespace

absl::StatusOr<SavedModel> SavedModel::Read(const Path& job_folder, const Checkpoint& checkpoint, int rows, Pass pass) {
  SavedModel saved;
  ASSIGN_OR_RETURN(saved.job, LoadJob(job_folder / "job.json"));
  if (saved.job.model().has_external()) {
    return BadInput("only its own program can run this model; load its weights with halyard.torch.state_dict");
  }
  const std::string where = checkpoint.folder();
  ASSIGN_OR_RETURN(const Preprocessor preprocessor,
                   In(where, Preprocessor::Restore(checkpoint.manifest().preparation(), /*with_labels=*/true)));
  saved.form = preprocessor.form();
  ASSIGN_OR_RETURN(saved.model, In(where, BuildModel(saved.job.model(), saved.form, rows, pass)));
  ASSIGN_OR_RETURN(saved.variables, ReadVariables(checkpoint, saved.model));
  return saved;
}

absl::StatusOr<std::string> OnnxModelOf(const Path& job_folder, const Checkpoint& checkpoint) {
  // Before it is read into memory.
  if (Range{0, checkpoint.layout().size()}.bytes() > INT32_MAX) {
    return BadInput("an ONNX file holds less than 2 GiB; export this model as safetensors");
  }
  ASSIGN_OR_RETURN(const SavedModel saved, SavedModel::Read(job_folder, checkpoint, /*rows=*/1, Pass::kPrediction));
  const proto::Manifest& manifest = checkpoint.manifest();
  return ExportOnnx(
      saved.job.model(), saved.form, saved.variables.data<float>(),
      {{"step", absl::StrCat(manifest.progress().step())}, {"preparation", JsonText(ToJson(manifest.preparation()))}});
}

}  // namespace halyard
