#include "chief/mlflow/onnx_model.h"

#include "data/preprocessor.h"
#include "job/job.h"
#include "job/proto_json.h"
#include "nn/onnx/export.h"

namespace halyard {

absl::StatusOr<std::string> OnnxModelOf(const Path& job_folder, const Checkpoint& checkpoint) {
  const Layout& layout = checkpoint.layout();
  const int64_t bytes = Range{0, layout.size()}.bytes();
  if (bytes > std::numeric_limits<int32_t>::max()) return Failure("the model is too large for an ONNX file");
  if (!layout.tables().empty()) return Failure("a sparse table has no ONNX form");
  ASSIGN_OR_RETURN(Mapping variables, Mapping::Allocate(bytes));
  for (int i = 0; i < layout.variables().size(); ++i) {
    RETURN_IF_ERROR(checkpoint.Read(i, /*plane=*/0, [&](Range piece, std::span<const float> values) {
      std::ranges::copy(values, variables.data<float>() + piece.begin);
      return absl::OkStatus();
    }));
  }
  const proto::Manifest& manifest = checkpoint.manifest();
  ASSIGN_OR_RETURN(const proto::Job job, LoadJob(job_folder / "job.json"));
  ASSIGN_OR_RETURN(const Preprocessor preprocessor,
                   Preprocessor::Restore(manifest.preparation(), /*with_labels=*/true));
  return ExportOnnx(
      job.model(), preprocessor.form(), variables.data<float>(),
      {{"step", absl::StrCat(manifest.progress().step())}, {"preparation", JsonText(ToJson(manifest.preparation()))}});
}

}  // namespace halyard
