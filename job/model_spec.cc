#include "job/model_spec.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "job/tuned.h"

namespace halyard {
namespace {

namespace pb = google::protobuf;

constexpr size_t kMaxNameLength = 100;
constexpr int kMaxLayers = 10000;

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-' || (c & 0x80) != 0; }

using Layers = google::protobuf::RepeatedPtrField<proto::Layer>;

absl::Status CheckLayerName(const std::string& name, std::set<std::string>& taken) {
  if (name.size() > kMaxNameLength || !std::ranges::all_of(name, IsNameCharacter) ||
      std::ranges::all_of(name, absl::ascii_isdigit)) {
    return BadInput("\"", name, "\" cannot name a layer; use up to ", kMaxNameLength,
                    " letters, digits, _ and -, and not digits alone");
  }
  return taken.insert(name).second ? absl::OkStatus() : BadInput("two layers are named \"", name, "\"");
}

// A field that only some types of its message take.
struct Argument {
  const char* name;
  bool applies;
  std::optional<double> otherwise;
};

// Refuses the arguments that do not apply to `type`, and gives the others their defaults.
absl::Status CompleteArguments(pb::Message& message, const std::string& type, bool fill,
                               std::initializer_list<Argument> arguments) {
  const pb::Reflection& reflection = *message.GetReflection();
  for (const Argument& argument : arguments) {
    const pb::FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(argument.name);
    const bool given =
        field->is_repeated() ? reflection.FieldSize(message, field) > 0 : reflection.HasField(message, field);
    if (given && !argument.applies) return BadInput(argument.name, ": ", type, " does not take it");
    if (given || !argument.applies || !argument.otherwise || !fill) continue;
    if (field->cpp_type() == pb::FieldDescriptor::CPPTYPE_DOUBLE) {
      reflection.SetDouble(&message, field, *argument.otherwise);
    } else {
      reflection.SetInt32(&message, field, *argument.otherwise);
    }
  }
  return absl::OkStatus();
}

// Puts "<path>." before an error that starts with a field's name.
absl::Status Under(absl::string_view path, const absl::Status& status) {
  return status.ok() ? status : BadInput(path, ".", status.message());
}

absl::Status CompleteInitializer(proto::Initializer& initializer, bool fill) {
  using proto::Initializer;
  const Initializer::Type type = initializer.type();
  const bool normal = type == Initializer::random_normal || type == Initializer::truncated_normal;
  RETURN_IF_ERROR(CompleteArguments(initializer, Initializer::Type_Name(type), fill,
                                    {{"value", type == Initializer::constant, 0},
                                     {"minval", type == Initializer::random_uniform, -0.05},
                                     {"maxval", type == Initializer::random_uniform, 0.05},
                                     {"mean", normal, 0},
                                     {"stddev", normal, 0.05},
                                     {"gain", type == Initializer::orthogonal, 1}}));
  if (fill && initializer.minval() > initializer.maxval()) return BadInput("minval: it is above maxval");
  return absl::OkStatus();
}

// Every layer's initializers have the same defaults, by the field's name.
absl::Status CompleteInitializers(const proto::Job& job, pb::Message& arguments) {
  using proto::Initializer;
  struct Default {
    const char* field;
    Initializer::Type type;
    bool of_matrix;
  };
  static constexpr Default kDefaults[] = {{"kernel_initializer", Initializer::glorot_uniform, true},
                                          {"recurrent_initializer", Initializer::orthogonal, true},
                                          {"embeddings_initializer", Initializer::random_uniform, true},
                                          {"bias_initializer", Initializer::zeros, false},
                                          {"beta_initializer", Initializer::zeros, false},
                                          {"gamma_initializer", Initializer::ones, false}};
  for (const Default& usual : kDefaults) {
    const pb::FieldDescriptor* field = arguments.GetDescriptor()->FindFieldByName(usual.field);
    if (field == nullptr) continue;
    auto& initializer = static_cast<Initializer&>(*arguments.GetReflection()->MutableMessage(&arguments, field));
    if (!initializer.has_type()) initializer.set_type(usual.type);
    if (initializer.type() == Initializer::orthogonal && !usual.of_matrix) {
      return BadInput(usual.field, ": only a matrix can be orthogonal");
    }
    RETURN_IF_ERROR(Under(usual.field, CompleteInitializer(initializer, !Tunes(job, "_initializer.type"))));
  }
  return absl::OkStatus();
}

// What the layers use of the model's own settings.
struct Uses {
  bool kernel_regularizer = false;
  bool tables = false;
};

absl::Status CheckEmbedding(const proto::Embedding& embedding) {
  if (!embedding.sparse()) {
    const char* extra = embedding.has_combiner()            ? "combiner"
                        : embedding.has_admit_after()       ? "admit_after"
                        : embedding.has_evict_after_steps() ? "evict_after_steps"
                                                            : nullptr;
    return extra == nullptr ? absl::OkStatus() : BadInput(extra, R"(: it needs "sparse": true)");
  }
  if (embedding.has_embeddings_regularizer()) {
    return BadInput("embeddings_regularizer: it would touch every row of a sparse table; use optimizer.weight_decay");
  }
  if (embedding.embeddings_initializer().type() == proto::Initializer::orthogonal) {
    return BadInput("embeddings_initializer: a sparse table's rows are drawn one by one, so it cannot be orthogonal");
  }
  constexpr int kWidest = 65536;
  return embedding.output_dim() <= kWidest ? absl::OkStatus()
                                           : BadInput("output_dim: a sparse one is at most ", kWidest);
}

// Tables live on the ps, and the variables with them.
absl::Status CompleteTopology(proto::Job& job, const Uses& uses) {
  if (!uses.tables) {
    return job.topology().has_table_memory_bytes()
               ? BadInput("topology.table_memory_bytes: the model has no sparse embedding")
               : absl::OkStatus();
  }
  if (job.topology().variables() == proto::Topology::gpu) {
    return BadInput("topology.variables: a model with a sparse embedding keeps them on the ps; use cpu");
  }
  job.mutable_topology()->set_variables(proto::Topology::cpu);
  return absl::OkStatus();
}

absl::Status CompleteArgumentsOf(const proto::Job& job, proto::Layer& layer, Uses& uses) {
  if (layer.has_embedding()) RETURN_IF_ERROR(Under("embedding", CheckEmbedding(layer.embedding())));
  uses.tables |= layer.embedding().sparse();
  if (layer.has_conv2d()) layer.mutable_conv2d()->mutable_strides()->Resize(2, 1);
  if (layer.has_zero_padding2d()) layer.mutable_zero_padding2d()->mutable_padding()->Resize(2, 1);
  if (layer.has_max_pooling2d() || layer.has_average_pooling2d()) {
    auto& pool = layer.has_max_pooling2d() ? *layer.mutable_max_pooling2d() : *layer.mutable_average_pooling2d();
    pool.mutable_pool_size()->Resize(2, 2);
    if (pool.strides().empty() && !Tunes(job, ".pool_size")) *pool.mutable_strides() = pool.pool_size();
  }
  const pb::FieldDescriptor* kind = layer.GetDescriptor()->FindFieldByNumber(layer.kind_case());
  pb::Message& arguments = *layer.GetReflection()->MutableMessage(&layer, kind);
  const auto field = [&](const char* name) { return arguments.GetDescriptor()->FindFieldByName(name); };
  const pb::Reflection& reflection = *arguments.GetReflection();
  if (field("kernel_regularizer") != nullptr) {
    uses.kernel_regularizer |= !reflection.HasField(arguments, field("kernel_regularizer"));
    if (reflection.HasField(arguments, field("bias_regularizer")) &&
        !reflection.GetBool(arguments, field("use_bias"))) {
      return BadInput(kind->name(), ".bias_regularizer: use_bias is false, so there is no bias");
    }
  }
  return Under(kind->name(), CompleteInitializers(job, arguments));
}

// Returns how many layers the lists of one block expand to.
absl::StatusOr<int64_t> CompleteLayers(const proto::Job& job, const std::string& path,
                                       std::initializer_list<Layers*> lists, Uses& uses) {
  std::set<std::string> taken;
  int64_t count = 0;
  for (Layers* layers : lists) {
    for (proto::Layer& layer : *layers) {
      RETURN_IF_ERROR(In(path, CheckLayerName(layer.name(), taken)));
      const std::string own = absl::StrCat(path, ".", layer.name());
      RETURN_IF_ERROR(Under(own, CompleteArgumentsOf(job, layer, uses)));
      int64_t inner = 0;
      if (layer.has_repeat()) {
        ASSIGN_OR_RETURN(inner, CompleteLayers(job, own, {layer.mutable_repeat()->mutable_layers()}, uses));
        inner *= layer.repeat().count();
      } else if (layer.has_residual()) {
        proto::Residual& residual = *layer.mutable_residual();
        ASSIGN_OR_RETURN(inner,
                         CompleteLayers(job, own, {residual.mutable_layers(), residual.mutable_shortcut()}, uses));
      }
      count += 1 + inner;
      if (count > kMaxLayers) return BadInput("model.layers: more than ", kMaxLayers, " layers");
    }
  }
  return count;
}

absl::Status CompleteLoss(proto::Loss& loss, bool fill) {
  RETURN_IF_ERROR(CompleteArguments(loss, proto::Loss::Type_Name(loss.type()), fill,
                                    {{"from_logits", IsCrossEntropy(loss)},
                                     {"label_smoothing", IsCrossEntropy(loss)},
                                     {"class_weight", IsCrossEntropy(loss)},
                                     {"delta", loss.type() == proto::Loss::huber, 1}}));
  for (const auto& [name, weight] : loss.class_weight()) {
    if (name.empty() || !std::ranges::all_of(name, absl::ascii_isdigit) || (name[0] == '0' && name != "0")) {
      return BadInput("class_weight: \"", name, "\" is not a class number; classes count from 0");
    }
    if (weight < 0) return BadInput("class_weight.", name, ": expected at least 0, found ", weight);
  }
  return absl::OkStatus();
}

absl::Status CompleteExternal(proto::Job& job) {
  const proto::Model& model = job.model();
  if (!model.layers().empty() || model.has_loss() || !model.metrics().empty() || model.has_kernel_regularizer()) {
    return BadInput("model.external: it takes the place of all of the model's other fields");
  }
  if (job.has_tune() || job.data().has_validation() || job.data().has_validation_split() || job.data().has_test()) {
    return BadInput("model.external: its program does its own evaluating, and is tuned as a command");
  }
  std::set<std::string> names;
  for (const proto::ExternalModel::Tensor& tensor : model.external().tensors()) {
    if (!names.insert(tensor.name()).second)
      return BadInput("model.external: two tensors are named \"", tensor.name(), "\"");
    if (tensor.has_table() && tensor.shape_size() != 1) return BadInput("model.external: a table's shape is one row's");
  }
  return CompleteTopology(job, {.tables = true});
}

absl::Status CompleteMetric(proto::Metric& metric) {
  const std::string& type = proto::Metric::Type_Name(metric.type());
  return CompleteArguments(metric, type, true,
                           {{"k", absl::StrContains(type, "top_k"), 5},
                            {"threshold", metric.type() == proto::Metric::binary_accuracy, 0.5},
                            {"num_thresholds", metric.type() == proto::Metric::auc, 200}});
}

}  // namespace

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
    std::string kind;
    for (const auto& [key, value] : layer.items()) {
      const pb::FieldDescriptor* field = proto::Layer::descriptor()->FindFieldByName(key);
      if (field != nullptr && field->containing_oneof() != nullptr && !value.is_null()) kind = key;
    }
    if (kind.empty()) continue;
    std::string name = kind;
    while (!taken.insert(name).second) name = absl::StrCat(kind, "_", ++next_suffix[kind]);
    layer["name"] = name;
  }
}

absl::Status CompleteModel(proto::Job& job) {
  proto::Model& model = *job.mutable_model();
  if (model.has_external()) return CompleteExternal(job);
  if (model.layers().empty()) return BadInput("model.layers is missing");
  if (!model.has_loss()) return BadInput("model.loss is missing");
  RETURN_IF_ERROR(Under("model.loss", CompleteLoss(*model.mutable_loss(), !Tunes(job, "loss.type"))));
  for (int i = 0; i < model.metrics_size(); ++i) {
    RETURN_IF_ERROR(Under(absl::StrCat("model.metrics.", i), CompleteMetric(*model.mutable_metrics(i))));
  }
  Uses uses;
  RETURN_IF_ERROR(CompleteLayers(job, "model.layers", {model.mutable_layers()}, uses).status());
  if (model.has_kernel_regularizer() && !uses.kernel_regularizer) {
    return BadInput("model.kernel_regularizer: it applies to no layer, since none has a kernel without one of its own");
  }
  return CompleteTopology(job, uses);
}

bool IsCrossEntropy(const proto::Loss& loss) { return proto::Loss::Type_Name(loss.type()).ends_with("crossentropy"); }

std::vector<std::string> TrainingMetricNames(const proto::Model& model) {
  std::vector<std::string> names = {"loss"};
  std::map<proto::Metric::Type, int> seen;
  for (const proto::Metric& metric : model.metrics()) {
    names.push_back(proto::Metric::Type_Name(metric.type()));
    if (const int before = seen[metric.type()]++; before > 0) absl::StrAppend(&names.back(), "_", before);
  }
  return names;
}

bool IsMaximized(const std::string& metric) {
  return absl::StrContains(metric, "accuracy") || absl::StrContains(metric, "auc");
}

}  // namespace halyard
