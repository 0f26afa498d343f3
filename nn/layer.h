// A layer is one function that checks its input's shape and writes its ops and their derivatives. Each file in
// layers/ registers its own.
#pragma once

#include "base/status.h"
#include "nn/builder.h"

namespace halyard {

using LayerFunction = absl::StatusOr<Value> (*)(Builder& builder, const proto::Layer& layer, const Value& x);

// Define one at namespace scope.
struct LayerRegistration {
  LayerRegistration(proto::Layer::KindCase kind, LayerFunction function);
};

using Layers = google::protobuf::RepeatedPtrField<proto::Layer>;

// Applies layers in order. `scope` goes before their names, and so before those of their variables. An error starts
// with the layer's name.
absl::StatusOr<Value> BuildLayers(Builder& builder, const Layers& layers, const std::string& scope, Value x);

// Puts the path of a list of layers before an error from BuildLayers.
inline absl::StatusOr<Value> Within(absl::string_view path, const absl::StatusOr<Value>& built) {
  return built.ok() ? built : absl::Status(built.status().code(), absl::StrCat(path, built.status().message()));
}

// Bad input if a tensor from this one on is too large.
absl::Status CheckSizes(const Graph& graph, size_t from_tensor);

}  // namespace halyard
