#include "tools/check_command.h"

#include "absl/strings/str_format.h"
#include "base/console.h"
#include "base/machine.h"
#include "base/text.h"
#include "chief/conduct.h"
#include "chief/footprint.h"
#include "chief/job_data.h"
#include "chief/report/study_report.h"
#include "chief/runs/variable_checks.h"
#include "chief/sizing.h"
#include "chief/studies/study.h"
#include "data/unicode.h"
#include "job/cluster.h"
#include "job/data_spec.h"
#include "job/job.h"
#include "storage/remote/local_copy.h"
#include "tuner/space.h"
#include "tuner/tuner.h"

namespace halyard {
namespace {

constexpr char kHelp[] = R"(usage: halyard check --job=FILE [--cluster=FILE] [path=value ...]

Reads a job and all of its data as `halyard run` would, and prints its inputs, layers, shapes, parameters, shards and
memory. It trains nothing, writes nothing and contacts no host. It exits 2 if the job is wrong.

example: halyard check --job=examples/table.json training.batch_size=256)";

using Rows = std::vector<Words>;

template <typename Names>
std::string FirstFew(const Names& names) {
  constexpr int kShown = 6;
  const int count = std::size(names);
  Words shown;
  for (int i = 0; i < std::min(count, kShown); ++i) shown.push_back(Quoted(names[i]));
  if (count > kShown) shown.push_back(absl::StrCat("and ", Grouped(count - kShown), " more"));
  return absl::StrJoin(shown, ", ");
}

std::string DescribeData(const JobData& data) {
  Rows rows = {{"data", "examples", "decoded", "held"}};
  for (const Dataset* set : data.sets()) {
    rows.push_back({set == &data.train                ? "train"
                    : data.test && set == &*data.test ? "test"
                                                      : "validation",
                    Grouped(set->info().examples()), ByteSize(TotalBytes(set->info())),
                    set->in_memory() ? "in memory" : "on disk"});
  }
  std::string text = Table(rows);
  if (data.bad_records > 0) absl::StrAppend(&text, "\nleft out: ", Count(data.bad_records, "bad record"));
  for (const std::string& note : data.notes) absl::StrAppend(&text, "\nnote: in the held-out data, ", note);
  return text;
}

std::string DescribeInputs(const JobData& data) {
  const proto::Preparation& preparation = data.preparation;
  Rows rows = {{"input", "shape", "values", "columns"}};
  int index = 0;
  for (const Input& input : data.train.examples().inputs) {
    rows.push_back({input.name, ShapeText(input.shape),
                    input.id_count > 0                  ? Count(input.id_count, "id")
                    : input.type == ElementType::kUint8 ? "uint8"
                    : input.type == ElementType::kKey   ? "any ids"
                                                        : "float32",
                    FirstFew(ColumnsOf(preparation.inputs(index++).spec()))});
  }
  rows.push_back(
      {"(label)", ShapeText(Shape{preparation.label_width()}), "float32", FirstFew(ColumnsOf(preparation.label()))});
  return Table(rows) + (preparation.class_names().empty() ? "" : "\nclasses: " + FirstFew(preparation.class_names()));
}

std::string DescribeLayers(const Model& model, int rows_in_slot) {
  Rows rows = {{"layer", "kind", "output", "parameters"}};
  for (const LayerSummary& layer : model.layers) {
    rows.push_back({layer.name, layer.kind, ShapeText(layer.shape),
                    layer.parameters == 0 ? "" : Grouped(layer.parameters) + (layer.trainable ? "" : " (frozen)")});
  }
  for (size_t table = 0; table < model.lookups.size(); ++table) {
    const std::string layer = Path(model.layout.table(table).name()).parent_path();
    std::ranges::find(rows.begin() + 1, rows.end(), layer, [](const Words& row) { return row[0]; })->back() =
        absl::StrCat(model.lookups[table].ids.width, " for each id", model.lookups[table].trained ? "" : " (frozen)");
  }
  return absl::StrFormat("%s\n%s; %.3g MFLOP to train on one example", Table(rows),
                         Count(model.layout.parameter_count(), "parameter"), model.Flops() / rows_in_slot / 1e6);
}

Words VariablesIn(const Layout& layout, Range range) {
  Words names;
  for (int i = 0; i < layout.variables().size(); ++i) {
    if (layout.range(i).Overlap(range).size() == 0) continue;
    names.push_back(layout.variables()[i].name() + (range.Contains(layout.range(i)) ? "" : " (part)"));
  }
  if (names.size() > 3) names = {names.front(), absl::StrCat(names.size() - 2, " more"), names.back()};
  if (!layout.tables().empty()) names.push_back("rows of " + Count(layout.tables().size(), "table"));
  return names;
}

std::string DescribeTasks(const proto::Job& job, const Model& model, int64_t& total_bytes) {
  const proto::Topology& topology = job.topology();
  const int replicas = ReplicasOf(job);
  Rows rows = {{"task", "on", "memory", "holds"}};
  const auto add = [&](std::string task, std::string host, int64_t bytes, std::string holds) {
    rows.push_back({std::move(task), std::move(host), ByteSize(bytes), std::move(holds)});
    total_bytes += bytes;
  };
  int shard = 0;
  for (const Range range :
       model.layout.Partition(topology.ps() > 0 ? topology.ps() : replicas, topology.min_shard_bytes())) {
    add(absl::StrCat("shard ", shard), Member{topology.ps() > 0 ? Role::kPs : Role::kWorker, shard}.Name(),
        ShardBytes(job.optimizer(), range) + topology.table_memory_bytes(),
        absl::StrJoin(VariablesIn(model.layout, range), ", "));
    ++shard;
  }
  const bool on_gpu = topology.gpus_per_worker() > 0;
  const int replicas_per_worker = std::max(1.0, topology.gpus_per_worker());
  for (int replica = 0; replica < replicas; ++replica) {
    const int slots = job.training().has_slots() ? DivideUp(job.training().slots() - replica, replicas) : 1;
    add(absl::StrCat("replica ", replica), Member{Role::kWorker, replica / replicas_per_worker}.Name(),
        ReplicaBytes(model, slots, on_gpu),
        absl::StrCat("gradients of ", Count(slots, "slot"), "; up to ", ByteSize(model.ActivationBytes()),
                     " of activations", on_gpu ? " on its GPU" : ""));
  }
  return Table(rows);
}

// Sizes the job, and checks all that a run would before its first step.
absl::StatusOr<Model> ModelOf(proto::Job& job, const JobData& data) {
  FitTraining(job);
  ASSIGN_OR_RETURN(Model model, data.ModelFor(job));
  RETURN_IF_ERROR(CheckVariables(job, model.layout));
  return model;
}

// A trial that cannot be built fails alone, so it is a warning.
absl::StatusOr<std::string> DescribeTrials(const proto::Job& study, const Space& space, const JobData& data) {
  std::vector<int64_t> sizes;
  for (const Setting& setting : space.Extremes()) {
    const Json parameters = space.ToJson(setting);
    ASSIGN_OR_RETURN(proto::Job trial, TrialJob(study, parameters));
    const absl::StatusOr<Model> model = ModelOf(trial, data);
    if (model.ok()) {
      sizes.push_back(model->layout.parameter_count());
    } else {
      Warn(absl::StrCat("warning: a trial with ", JsonText(parameters), " would fail: ", model.status().message()));
    }
  }
  if (sizes.empty()) return BadInput("tune.space: no trial at the ends of its ranges can be built");
  const auto [least, most] = std::ranges::minmax(sizes);
  return absl::StrCat("at the ends of its ranges, trials have from ", Grouped(least), " to ", Count(most, "parameter"));
}

absl::Status Check(const Words& words) {
  ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(words, {"job", "cluster"}));
  std::optional<proto::Cluster> cluster;
  std::optional<Path> file = arguments.File("job");
  if (arguments.Has("cluster")) {
    ASSIGN_OR_RETURN(cluster, LoadCluster(*arguments.File("cluster")));
    if (!file && cluster->has_job_file()) file = cluster->job_file();
  }
  if (!file) return BadInput("there is no job to check; give --job=FILE, or job_file in the cluster file");
  ASSIGN_OR_RETURN(const proto::Job asked, ReadJob(file, cluster, arguments.rest()));
  if (!cluster) cluster = ClusterFor(asked, UsableCores(), MayHaveGpu());
  proto::Job job = asked;
  RETURN_IF_ERROR(FitTopology(*cluster, job));
  std::optional<Tuner> tuner;
  if (job.has_tune()) {
    ASSIGN_OR_RETURN(tuner, Tuner::Create(job));
    if (job.tune().has_start_from()) RETURN_IF_ERROR(EarlierTrials(job.tune(), tuner->space()).status());
  }
  if (job.has_command()) {
    Say(absl::StrCat(tuner ? DescribePlan(job, *tuner) + "\n\n" : "", file->string(),
                     " is valid; its command was not run"));
    return absl::OkStatus();
  }
  if (job.model().has_external()) return BadInput("model.external: only its own program can check this job");
  RETURN_IF_ERROR(UseLocalCopies(*job.mutable_data()));
  ASSIGN_OR_RETURN(const JobData data, JobData::Read(job.data()));
  proto::Job sized = job;
  ASSIGN_OR_RETURN(const Model model, ModelOf(sized, data));

  const DataSchedule schedule = data.ScheduleFor(sized);
  int64_t bytes = 0;
  Words parts = {DescribeData(data), DescribeInputs(data),
                 DescribeLayers(model, schedule.LargestPart(std::max(sized.training().slots(), 1))),
                 DescribeTasks(sized, model, bytes)};
  absl::StrAppend(&parts.back(), "\n", ByteSize(bytes), " in all; ", proto::Training::Mode_Name(job.training().mode()),
                  ", ", Count(schedule.steps_per_epoch(), "step"), " an epoch");
  for (const std::string& note : SizingNotes(*cluster, asked, sized)) absl::StrAppend(&parts.back(), "\nnote: ", note);
  if (job.has_tune()) {
    ASSIGN_OR_RETURN(const std::string trials, DescribeTrials(job, tuner->space(), data));
    parts.push_back(DescribePlan(job, *tuner) + "\n" + trials);
  }
  Say(absl::StrJoin(parts, "\n\n"));
  if (cluster->launch() == proto::Cluster::local && bytes > UsableMemoryBytes()) {
    return BadInput("the job needs ", ByteSize(bytes), " of memory, but this machine has ",
                    ByteSize(UsableMemoryBytes()));
  }
  Say(absl::StrCat("\n", file->string(), " is valid"));
  return absl::OkStatus();
}

}  // namespace

int CheckCommand(const Words& words) { return AsksForHelp(words) ? Help(kHelp) : Conclude(Check(words)); }

}  // namespace halyard
