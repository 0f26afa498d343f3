// Prints the JSON Schema of job files. It reads protoc's descriptor set, since compiled descriptors have no comments.
#include <google/protobuf/descriptor.pb.h>

#include "base/console.h"
#include "job/json_schema.h"

namespace halyard {
namespace {

absl::Status PrintSchema(const Path& descriptor_set) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(descriptor_set, 16 << 20));
  google::protobuf::FileDescriptorSet files;
  if (!files.ParseFromString(bytes)) return BadInput(descriptor_set.string(), " is not a descriptor set");
  google::protobuf::DescriptorPool pool;
  for (const google::protobuf::FileDescriptorProto& file : files.file()) pool.BuildFile(file);
  const google::protobuf::Descriptor* job = pool.FindMessageTypeByName("halyard.proto.Job");
  if (job == nullptr) return BadInput(descriptor_set.string(), " does not describe a job");
  Say(JsonText(JsonSchemaOf(*job), 1));
  return absl::OkStatus();
}

}  // namespace
}  // namespace halyard

int main(int argc, char** argv) {
  const absl::Status status = argc == 2 ? halyard::PrintSchema(argv[1]) : halyard::BadInput("give a descriptor set");
  if (!status.ok()) halyard::Warn(status.message());
  return halyard::ExitStatus(status);
}
