#pragma once

#include "chief/mlflow/client.h"
#include "proto/job.pb.h"

namespace halyard {

// Uploads an ended job's job.json, result.json and report and, if it is `done`, its model or its winner's: in model/ as
// ONNX that MLflow can load and serve or, for one that has no such form, as its checkpoint's files in checkpoint/.
absl::Status UploadArtifacts(MlflowClient& client, const std::string& path, const Path& folder, const proto::Job& job,
                             bool done);

}  // namespace halyard
