#include "data/testing/data_spec_text.h"

#include "job/data_spec.h"
#include "job/proto_json.h"

namespace halyard {

absl::StatusOr<proto::Data> DataSpecFromText(absl::string_view json, const Path& folder) {
  ASSIGN_OR_RETURN(Json parsed, ParseJson(json));
  Expand(parsed, *proto::Data::descriptor(), folder);
  proto::Job job;
  RETURN_IF_ERROR(FromJson(parsed, *job.mutable_data()));
  RETURN_IF_ERROR(CompleteData(job));
  FillSchemaDefaults(job);
  return job.data();
}

}  // namespace halyard
