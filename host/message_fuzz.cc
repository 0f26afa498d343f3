// Messages to a host, from its chief and from a replica. Each four bytes of an input choose a field of a valid
// conversation, and an unlikely value to put there.
#include <condition_variable>
#include <future>
#include <limits>

#include "base/fuzzing.h"
#include "base/hash.h"
#include "base/testing.h"
#include "chief/job_data.h"
#include "host/task_table.h"
#include "job/job.h"
#include "nn/metrics.h"
#include "worker/model_sharding.h"

namespace halyard {
namespace {

namespace pb = google::protobuf;

constexpr char kJob[] = R"({"data": {"validation_split": 0.5, "inputs": [{"ids": {"columns": ["id*"]}}],
  "train": {"synthetic": {"examples": 16, "shape": [1], "classes": 2, "ids": {"columns": 2, "count": 5}}}},
  "model": {"layers": [{"embedding": {"output_dim": 2, "sparse": true, "combiner": "sum"}},
                       {"dense": {"units": 2, "activation": "softmax"}}], "loss": "sparse_categorical_crossentropy"},
  "optimizer": {"type": "adam", "clipnorm": 1}, "training": {"epochs": 1, "batch_size": 4, "slots": 1},
  "topology": {"threads_per_replica": 1}})";

// A host whose only peer, as chief and as ps, is a server of this test's that serves nothing.
struct World {
  World() {
    const JobData data = JobData::Read(job.data()).value();
    proto::ShardSpec shard;
    const Model model = data.ModelFor(job).value();
    const Layout& layout = model.layout;
    proto::Sharding& sharding = *shard.mutable_sharding();
    sharding.set_topology("shards");
    sharding.add_shards()->set_begin(0);
    sharding.mutable_shards(0)->set_end(layout.size());
    sharding.mutable_shards(0)->mutable_host()->set_address(address.Text());
    sharding.mutable_shards(0)->mutable_host()->set_incarnation(incarnation);
    sharding.set_replicas(1);
    sharding.set_slots(1);
    sharding.set_sums(ScoreSize(job.model()));
    sharding.set_scales(layout.variables().size());
    DescribeModel(model, sharding);
    shard.set_table_memory_bytes(1 << 20);
    *shard.mutable_variables() = layout.variables();
    *shard.mutable_optimizer() = job.optimizer();
    *Add("shards").mutable_create_shard() = shard;
    proto::Command::CreateReplica& replica = *Add("replicas").mutable_create_replica();
    *replica.mutable_sharding() = sharding;
    *replica.mutable_job() = job;
    *replica.mutable_data() = data.Info();
    Add("replicas").mutable_train()->set_end(2);
    Add("replicas").mutable_evaluate()->set_end(8);
    Add("shards").set_tally(true);
    Add("shards").mutable_snapshot();
    Add("shards").mutable_read_state()->set_end(4);
    commands.back().mutable_read_state()->set_snapshot(true);
    Add("shards").mutable_write_state()->set_end(1);
    commands.back().mutable_write_state()->set_values(std::string(4, 0));
    Add("shards").mutable_rows()->set_freeze_since(-1);
    Add("shards").mutable_rows()->set_read(true);
    PackRow({.id = {0, Key::OfUnsigned(0, 9)}, .values = "8 bytes."}, *Add("shards").mutable_rows()->mutable_write());
    Add("shards").set_fence(true);
    proto::Command::Resume& resume = *Add("shards").mutable_resume();
    resume.mutable_applied()->add_updates(2);
    resume.set_generation(1);
    resume.set_replicas(1);

    requests.resize(7);
    requests[0].mutable_join()->set_topology("shards");
    requests[0].mutable_join()->set_generation(1);
    requests[1].set_pull(2);
    requests[2].mutable_stage();
    requests[3].set_confirm(true);
    requests[4].set_admit(0);
    requests[5].mutable_stage_parcel();
    requests[6].mutable_lookup()->set_with_keys_ahead(true);
  }

  proto::Command& Add(const char* group) {
    commands.emplace_back().set_group(group);
    return commands.back();
  }

  const proto::Job job = ParseJob(ParseJson(kJob).value(), "/").value();
  const std::unique_ptr<StreamServer> nobody =
      StreamServer::Start({"localhost", 0}, {}, {{"/unused", [](Stream&) { return absl::OkStatus(); }}}).value();
  const Address address = {"localhost", nobody->port()};
  const std::string incarnation = UniqueId();
  std::vector<proto::Command> commands;
  std::vector<proto::ShardRequest> requests;
};

using Target = std::pair<pb::Message*, const pb::FieldDescriptor*>;

// Text stays as it is, and so do the sources of data, so that no change can lead to another address or file.
void ListFields(pb::Message& message, std::vector<Target>& fields) {
  const pb::Reflection& reflection = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const pb::FieldDescriptor* field = message.GetDescriptor()->field(i);
    const bool held =
        field->is_repeated() ? reflection.FieldSize(message, field) > 0 : reflection.HasField(message, field);
    if (field->message_type() == proto::Data::descriptor() ||
        field->cpp_type() == pb::FieldDescriptor::CPPTYPE_STRING ||
        (!held && (field->is_repeated() || field->containing_oneof() != nullptr))) {
      continue;
    }
    fields.emplace_back(&message, field);
    if (field->message_type() == nullptr || !held) continue;
    ListFields(field->is_repeated() ? *reflection.MutableRepeatedMessage(&message, field, 0)
                                    : *reflection.MutableMessage(&message, field),
               fields);
  }
}

void Change(pb::Message& message, const pb::FieldDescriptor* field, uint8_t choice) {
  constexpr int64_t kValues[] = {0, 1, 2, -1, 1000, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
  const int64_t value = kValues[choice % std::size(kValues)];
  const pb::Reflection& reflection = *message.GetReflection();
  const pb::FieldDescriptor::CppType type = field->cpp_type();
  if (type == pb::FieldDescriptor::CPPTYPE_MESSAGE) {
    if (choice % 2 == 0) return reflection.ClearField(&message, field);
    field->is_repeated() ? reflection.AddMessage(&message, field) : reflection.MutableMessage(&message, field);
  } else if (type == pb::FieldDescriptor::CPPTYPE_INT64) {
    field->is_repeated() ? reflection.SetRepeatedInt64(&message, field, 0, value)
                         : reflection.SetInt64(&message, field, value);
  } else if (field->is_repeated()) {
    reflection.ClearField(&message, field);
  } else if (type == pb::FieldDescriptor::CPPTYPE_INT32) {
    reflection.SetInt32(&message, field, std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
  } else if (type == pb::FieldDescriptor::CPPTYPE_DOUBLE) {
    reflection.SetDouble(&message, field, choice > 200 ? std::numeric_limits<double>::quiet_NaN() : value);
  } else if (type == pb::FieldDescriptor::CPPTYPE_BOOL) {
    reflection.SetBool(&message, field, choice % 2 == 1);
  } else if (type == pb::FieldDescriptor::CPPTYPE_ENUM) {
    reflection.SetEnum(&message, field, field->enum_type()->value(choice % field->enum_type()->value_count()));
  }
}

// A replica's side of a stream. Each request has a few zeros as its payload.
class Recording : public Stream {
 public:
  explicit Recording(std::vector<proto::ShardRequest> requests) : requests_(std::move(requests)) {}

  absl::Status SendMade(const pb::Message&, size_t bytes, absl::FunctionRef<void(std::byte*)> make) override {
    make(std::vector<std::byte>(bytes).data());
    return absl::OkStatus();
  }

  absl::Status Lend(const pb::Message& header, std::span<const std::byte> payload,
                    std::shared_ptr<const void>) override {
    return Send(header, payload);
  }

  absl::Status Receive(pb::Message& header) override {
    if (next_ == requests_.size()) return Lost("the end");
    header.CopyFrom(requests_[next_++]);
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> TakeRuns(int64_t most_bytes,
                                   absl::FunctionRef<void(std::span<const std::byte>)> take) override {
    take(std::vector<std::byte>(most_bytes));
    return most_bytes;
  }

  void Cancel() override {}

 private:
  const std::vector<proto::ShardRequest> requests_;
  size_t next_ = 0;
};

}  // namespace

std::vector<std::string> FuzzSeeds() { return {""}; }

// A command may wait for ever for a replica that does not exist. Then it must end when its tasks are closed.
bool Fuzz(absl::string_view input) {
  static const auto* const world = new World;
  static auto* const data = new DataCache(world->address, {});
  const auto patience = std::chrono::milliseconds(input.empty() ? 60000 : 50);
  std::vector<proto::Command> commands = world->commands;
  std::vector<proto::ShardRequest> requests = world->requests;
  for (; !input.empty(); input.remove_prefix(std::min<size_t>(4, input.size()))) {
    std::vector<Target> fields;
    for (proto::Command& command : commands) ListFields(command, fields);
    for (proto::ShardRequest& request : requests) ListFields(request, fields);
    const uint64_t key = StableHash(input.substr(0, 4));
    const auto [message, field] = fields[key % fields.size()];
    Change(*message, field, key >> 56);
  }

  ShardServer shards;
  std::mutex mutex;
  std::condition_variable replied;
  size_t replies = 0;
  bool accepted = true;
  std::future<absl::Status> served;
  Recording stream(requests);
  {
    TaskTable tasks({.incarnation = world->incarnation, .shards = &shards}, *data, [&](const proto::Reply& reply) {
      const std::lock_guard lock(mutex);
      ++replies;
      accepted &= reply.outcome().code() == 0;
      replied.notify_one();
    });
    for (size_t sent = 0; sent < commands.size();) {
      tasks.Execute(commands[sent++]);
      std::unique_lock lock(mutex);
      if (!replied.wait_for(lock, patience, [&] { return replies == sent; })) commands.resize(sent);
    }
    served = std::async(std::launch::async, [&] { return shards.ServeStream(stream); });
    served.wait_for(patience);
  }
  EXPECT_EQ(replies, commands.size());
  return served.get().ok() && accepted;
}

}  // namespace halyard
