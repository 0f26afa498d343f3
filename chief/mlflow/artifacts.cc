#include "chief/mlflow/artifacts.h"

#include "chief/checkpoint_choice.h"
#include "chief/report/settings.h"
#include "chief/saved_model.h"

namespace halyard {
namespace {

constexpr char kModelCard[] = R"(artifact_path: model
flavors:
  onnx:
    data: model.onnx
    providers: [CPUExecutionProvider]
  python_function:
    data: model.onnx
    env: {conda: conda.yaml, virtualenv: python_env.yaml}
    loader_module: mlflow.onnx
)";
constexpr std::pair<const char*, const char*> kModelFiles[] = {
    {"requirements.txt", "mlflow\nonnx\nonnxruntime\n"},
    {"python_env.yaml", "python: '3'\nbuild_dependencies: [pip]\ndependencies: [-r requirements.txt]\n"},
    {"conda.yaml",
     "name: model\nchannels: [conda-forge]\ndependencies: [python, pip, {pip: [mlflow, onnx, onnxruntime]}]\n"},
    // Last, since it makes the folder a model.
    {"MLmodel", kModelCard}};

absl::Status UploadTree(MlflowClient& client, const std::string& path, const Path& folder) {
  std::error_code absent;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, absent)) {
    if (entry.is_symlink() || !entry.is_regular_file()) continue;
    RETURN_IF_ERROR(client.UploadFile(path + "/" + entry.path().lexically_relative(folder).string(), entry.path()));
  }
  return absl::OkStatus();
}

absl::Status UploadModel(MlflowClient& client, const std::string& path, const Path& folder, const proto::Job& job) {
  const Path own = job.has_tune() ? folder / "best" : folder;
  if (job.has_command()) return UploadTree(client, path + "/checkpoint", own / "checkpoints");
  ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenChosenCheckpoint(own, std::nullopt));
  const absl::StatusOr<std::string> onnx = OnnxModelOf(own, checkpoint);
  if (!onnx.ok()) return UploadTree(client, path + "/checkpoint", checkpoint.folder());
  RETURN_IF_ERROR(client.Upload(path + "/model/model.onnx", *onnx));
  for (const auto& [name, text] : kModelFiles) RETURN_IF_ERROR(client.Upload(path + "/model/" + name, text));
  return absl::OkStatus();
}

}  // namespace

absl::Status UploadArtifacts(MlflowClient& client, const std::string& path, const Path& folder, const proto::Job& job,
                             bool done) {
  RETURN_IF_ERROR(client.Upload(path + "/job.json", JsonText(PublicJob(job), 2) + "\n"));
  for (const char* name : {"result.json", "report.html"}) {
    if (Exists(folder / name)) RETURN_IF_ERROR(client.UploadFile(path + "/" + name, folder / name));
  }
  return done ? UploadModel(client, path, folder, job) : absl::OkStatus();
}

}  // namespace halyard
