// A layer is one function that checks its inputs' shapes and writes its ops and their derivatives. Each file in
// layers/ registers its own. The layer's name comes with those of the blocks around it.
#pragma once

#include <optional>
#include <span>

#include "base/status.h"
#include "nn/builder.h"
#include "nn/layer_summary.h"
#include "nn/scope.h"

namespace halyard {

// A place among a model's layers, from which a list of them can be built.
struct Block {
  Builder& builder;
  Scope& scope;
  std::vector<LayerSummary>& summaries;

  // Builds layers in order and returns the last one's output. The first reads `x` unless it names its inputs; without
  // `x`, it reads the data's only input. An error starts with the layer's name.
  absl::StatusOr<Value> Build(const Layers& layers, const std::string& prefix, std::optional<Value> x) const;
};

using LayerFunction = absl::StatusOr<Value> (*)(Builder& builder, const proto::Layer& layer, const Value& x);
// It checks the number of its inputs itself.
using MergingFunction = absl::StatusOr<Value> (*)(Builder& builder, const proto::Layer& layer,
                                                  std::span<const Value> inputs);
using BlockFunction = absl::StatusOr<Value> (*)(const Block& block, const proto::Layer& layer, const Value& x);

// Define one at namespace scope.
struct LayerRegistration {
  LayerRegistration(proto::Layer::KindCase kind, std::variant<LayerFunction, MergingFunction, BlockFunction> function);
};

// Puts the path of a list of layers before an error from Block::Build.
inline absl::StatusOr<Value> Within(absl::string_view path, const absl::StatusOr<Value>& built) {
  return built.ok() ? built : absl::Status(built.status().code(), absl::StrCat(path, built.status().message()));
}

// Bad input if a tensor from this one on is too large.
absl::Status CheckSizes(const Graph& graph, size_t from_tensor);

// Bad input unless it has shape (steps, features).
absl::Status CheckSequence(const Value& x);

}  // namespace halyard
