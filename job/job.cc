#include "job/job.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "job/json_path.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

constexpr size_t kMaxNameLength = 100;
constexpr int kMaxLayers = 10000;

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-' || (c & 0x80) != 0; }

// Gives each unnamed layer Keras's default name, so that paths and errors can use it.
// A block's `layers` and `shortcut` share one set of names.
void NameLayers(Json& block) {
  std::vector<Json*> layers;
  for (const char* list : {"layers", "shortcut"}) {
    if (!block.contains(list) || !block[list].is_array()) continue;
    for (Json& layer : block[list]) layers.push_back(&layer);
  }
  std::set<Json> taken;
  for (Json* layer : layers) {
    if (layer->contains("name")) taken.insert((*layer)["name"]);
    for (const char* kind : {"residual", "repeat"}) {
      if (layer->contains(kind)) NameLayers((*layer)[kind]);
    }
  }
  std::map<std::string, int> next_suffix;
  for (Json* each : layers) {
    Json& layer = *each;
    if (!layer.is_object() || !layer.value("name", Json()).is_null()) continue;
    layer.erase("name");
    if (layer.size() != 1 || !proto::Layer::descriptor()->FindFieldByName(layer.begin().key())) continue;
    const std::string kind = layer.begin().key();
    std::string name = kind;
    while (!taken.insert(name).second) name = absl::StrCat(kind, "_", ++next_suffix[kind]);
    layer["name"] = name;
  }
}

void Normalize(Json& job, const Path& base) {
  Expand(job, *proto::Job::descriptor(), base);
  if (job.contains("model")) NameLayers(job["model"]);
}

std::vector<std::string> ArgumentsOf(proto::Optimizer::Type type) {
  switch (type) {
    case proto::Optimizer::sgd:
      return {"type", "learning_rate", "momentum", "nesterov"};
    case proto::Optimizer::adam:
      return {"type", "learning_rate", "beta_1", "beta_2", "epsilon"};
    case proto::Optimizer::adadelta:
      return {"type", "learning_rate", "rho", "epsilon"};
  }
  return {};
}

absl::Status CompleteOptimizer(proto::Optimizer& optimizer) {
  const std::vector<std::string> arguments = ArgumentsOf(optimizer.type());
  const Json given = ToJson(optimizer);
  for (const auto& [name, value] : given.items()) {
    if (std::ranges::count(arguments, name) > 0) continue;
    return BadInput("optimizer.", name, ": ", proto::Optimizer::Type_Name(optimizer.type()),
                    " does not take it; its fields are ", absl::StrJoin(arguments, ", "));
  }
  if (!optimizer.has_learning_rate()) {
    optimizer.set_learning_rate(optimizer.type() == proto::Optimizer::sgd ? 0.01 : 0.001);
  }
  FillSchemaDefaults(optimizer);
  for (int i = 0; i < proto::Optimizer::descriptor()->field_count(); ++i) {
    const auto* field = proto::Optimizer::descriptor()->field(i);
    if (std::ranges::count(arguments, field->name()) == 0) optimizer.GetReflection()->ClearField(&optimizer, field);
  }
  return absl::OkStatus();
}

bool Tunes(const proto::Job& job, absl::string_view field) {
  return std::ranges::any_of(job.tune().space(), [&](const auto& entry) { return absl::EndsWith(entry.first, field); });
}

using Layers = google::protobuf::RepeatedPtrField<proto::Layer>;

absl::Status CheckLayerName(const std::string& name, std::set<std::string>& taken) {
  if (name.size() > kMaxNameLength || !std::ranges::all_of(name, IsNameCharacter) ||
      std::ranges::all_of(name, absl::ascii_isdigit)) {
    return BadInput("\"", name, "\" cannot name a layer; use up to ", kMaxNameLength,
                    " letters, digits, _ and -, and not digits alone");
  }
  return taken.insert(name).second ? absl::OkStatus() : BadInput("two layers are named \"", name, "\"");
}

// Returns how many layers the lists of one block expand to.
absl::StatusOr<int64_t> CompleteLayers(const proto::Job& job, std::initializer_list<Layers*> lists) {
  const auto fill_pair = [](auto& pair, int value) { pair.Resize(2, value); };
  std::set<std::string> taken;
  int64_t count = 0;
  for (Layers* layers : lists) {
    for (proto::Layer& layer : *layers) {
      RETURN_IF_ERROR(CheckLayerName(layer.name(), taken));
      if (layer.has_conv2d()) fill_pair(*layer.mutable_conv2d()->mutable_strides(), 1);
      if (layer.has_max_pooling2d() || layer.has_average_pooling2d()) {
        auto& pool = layer.has_max_pooling2d() ? *layer.mutable_max_pooling2d() : *layer.mutable_average_pooling2d();
        fill_pair(*pool.mutable_pool_size(), 2);
        if (pool.strides().empty() && !Tunes(job, ".pool_size")) *pool.mutable_strides() = pool.pool_size();
      }
      int64_t inner = 0;
      if (layer.has_repeat()) {
        ASSIGN_OR_RETURN(inner, CompleteLayers(job, {layer.mutable_repeat()->mutable_layers()}));
        inner *= layer.repeat().count();
      } else if (layer.has_residual()) {
        proto::Residual& residual = *layer.mutable_residual();
        ASSIGN_OR_RETURN(inner, CompleteLayers(job, {residual.mutable_layers(), residual.mutable_shortcut()}));
      }
      count += 1 + inner;
      if (count > kMaxLayers) return BadInput("more than ", kMaxLayers, " layers");
    }
  }
  return count;
}

absl::Status CompleteModel(proto::Job& job) {
  const proto::Loss& loss = job.model().loss();
  if (loss.type() == proto::Loss::mse && loss.has_from_logits()) {
    return BadInput("model.loss.from_logits: only cross-entropy takes it");
  }
  return In("model.layers", CompleteLayers(job, {job.mutable_model()->mutable_layers()}).status());
}

absl::Status CheckTraining(const proto::Job& job) {
  const proto::Training& training = job.training();
  if (!training.has_epochs() && !training.has_max_steps() && !training.has_max_seconds()) {
    return BadInput("training: needs an end; give epochs, max_steps or max_seconds");
  }
  if (training.mode() == proto::Training::sync && training.has_max_staleness()) {
    return BadInput("training.max_staleness: only async mode takes it; remove it with training.max_staleness=null");
  }
  if (training.mode() == proto::Training::async && training.has_slots()) {
    return BadInput("training.slots: only sync mode takes it; remove it with training.slots=null");
  }
  if (const double gpus = job.topology().gpus_per_worker(); gpus > 1 && gpus != std::floor(gpus)) {
    return BadInput("topology.gpus_per_worker: expected a whole number or a fraction below 1, found ", gpus);
  }
  if (job.evaluation().has_every_steps() && !job.data().has_validation()) {
    return BadInput("evaluation.every_steps: there is no data.validation to evaluate on");
  }
  return absl::OkStatus();
}

absl::Status CompleteTune(proto::Job& job) {
  proto::Tune& tune = *job.mutable_tune();
  if (!tune.has_objective()) tune.set_objective(job.data().has_validation() ? "val_loss" : "loss");
  if (!tune.has_seed()) tune.set_seed(job.training().seed());
  const std::vector<std::string> metrics = MetricNames(job);
  if (std::ranges::count(metrics, tune.objective()) == 0) {
    return BadInput("tune.objective: the job does not produce \"", tune.objective(), "\"; it has ",
                    absl::StrJoin(metrics, ", "));
  }
  proto::SuccessiveHalving& halving = *tune.mutable_scheduler()->mutable_successive_halving();
  const absl::string_view where = "tune.scheduler.successive_halving";
  if (halving.has_min_epochs() && halving.has_min_steps()) {
    return BadInput(where, ": has both min_epochs and min_steps; give one");
  }
  if (halving.has_min_steps()) {
    return job.training().has_max_steps() ? absl::OkStatus() : BadInput(where, ".min_steps needs training.max_steps");
  }
  if (!job.training().has_epochs()) {
    return BadInput(where, ": needs training.epochs, or min_steps and training.max_steps");
  }
  if (!halving.has_min_epochs()) halving.set_min_epochs(1);
  return absl::OkStatus();
}

absl::Status Complete(proto::Job& job) {
  if (!job.has_name()) job.set_name("job");
  RETURN_IF_ERROR(CompleteModel(job));
  RETURN_IF_ERROR(CheckTraining(job));
  if (job.has_tune()) RETURN_IF_ERROR(CompleteTune(job));
  // A default that depends on a tuned field is left to each trial.
  proto::Optimizer optimizer = job.optimizer();
  if (!Tunes(job, "optimizer.type")) RETURN_IF_ERROR(CompleteOptimizer(optimizer));
  job.mutable_checkpoint();
  job.mutable_topology();
  FillSchemaDefaults(job);
  *job.mutable_optimizer() = optimizer;
  return absl::OkStatus();
}

absl::Status ApplyOverride(Json& job, absl::string_view word) {
  const size_t equals = word.find('=');
  if (equals == absl::string_view::npos) return BadInput("\"", word, "\" is neither a --flag nor path=value");
  const absl::string_view text = word.substr(equals + 1);
  const absl::StatusOr<Json> value = ParseJson(text);
  // Meant as JSON, so the syntax error helps more than "found a string" would.
  if (!value.ok() && (absl::StartsWith(text, "{") || absl::StartsWith(text, "["))) {
    return In(word.substr(0, equals), value.status());
  }
  return SetPath(job, word.substr(0, equals), value.ok() ? *value : Json(std::string(text)));
}

}  // namespace

absl::StatusOr<proto::Job> ParseJob(Json json, const Path& base) {
  Normalize(json, base);
  proto::Job job;
  RETURN_IF_ERROR(FromJson(json, job));
  RETURN_IF_ERROR(Complete(job));
  return job;
}

absl::StatusOr<proto::Job> LoadJob(const Path& file, const std::vector<std::string>& overrides) {
  ASSIGN_OR_RETURN(Json json, ReadJsonFile(file));
  if (json.is_object() && !json.contains("name")) json["name"] = file.stem().string();
  Normalize(json, file.parent_path());
  for (const std::string& word : overrides) {
    RETURN_IF_ERROR(ApplyOverride(json, word));
    Normalize(json, CallerFolder());
  }
  return In(file.string() + (overrides.empty() ? "" : " with its overrides"),
            ParseJob(std::move(json), CallerFolder()));
}

absl::StatusOr<proto::Job> TrialJob(const proto::Job& study, const Json& parameters) {
  Json json = ToJson(study);
  json.erase("tune");
  for (const auto& [path, value] : parameters.items()) {
    RETURN_IF_ERROR(SetPath(json, path, value));
    Normalize(json, "/");
  }
  return ParseJob(std::move(json), "/");
}

std::vector<std::string> MetricNames(const proto::Job& job) {
  std::vector<std::string> names = {"loss"};
  if (!job.model().metrics().empty()) names.emplace_back("accuracy");
  if (job.data().has_validation()) {
    for (size_t i = 0, count = names.size(); i < count; ++i) names.push_back("val_" + names[i]);
  }
  return names;
}

}  // namespace halyard
