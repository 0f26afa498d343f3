#include "job/model_spec.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "job/tuned.h"

namespace halyard {
namespace {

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
    if (layer.size() != 1 || !proto::Layer::descriptor()->FindFieldByName(layer.begin().key())) continue;
    const std::string kind = layer.begin().key();
    std::string name = kind;
    while (!taken.insert(name).second) name = absl::StrCat(kind, "_", ++next_suffix[kind]);
    layer["name"] = name;
  }
}

absl::Status CompleteModel(proto::Job& job) {
  const proto::Loss& loss = job.model().loss();
  if (loss.type() == proto::Loss::mse && loss.has_from_logits()) {
    return BadInput("model.loss.from_logits: only cross-entropy takes it");
  }
  return In("model.layers", CompleteLayers(job, {job.mutable_model()->mutable_layers()}).status());
}

std::vector<std::string> TrainingMetricNames(const proto::Model& model) {
  std::vector<std::string> names = {"loss"};
  if (!model.metrics().empty()) names.emplace_back("accuracy");
  return names;
}

bool IsMaximized(const std::string& metric) { return metric.ends_with("accuracy"); }

}  // namespace halyard
