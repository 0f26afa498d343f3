#include "chief/runs/warm_start.h"

#include <set>

#include "base/finite.h"
#include "base/hash.h"
#include "base/remote_name.h"
#include "chief/checkpoint_choice.h"
#include "storage/remote/local_copy.h"
#include "storage/safetensors.h"

namespace halyard {
namespace {

constexpr char kWhere[] = "training.warm_start";

absl::StatusOr<std::unique_ptr<Weights>> Open(const Path& path) {
  std::error_code absent;
  if (IsRemote(path.native()) ? path.extension() == ".safetensors" : !std::filesystem::is_directory(path, absent)) {
    ASSIGN_OR_RETURN(const Path file, LocalCopy(path));
    return OpenSafetensors(file);
  }
  absl::StatusOr<Checkpoint> checkpoint = OpenChosenCheckpoint(path, std::nullopt);
  RETURN_IF_ERROR(AsBadInput(checkpoint.status()));
  return WeightsOf(*std::move(checkpoint));
}

bool IsWithin(const std::string& variable, const std::string& layer) {
  return variable == layer || variable.starts_with(layer + "/");
}

absl::Status CheckFinite(const proto::WarmStart& spec, const std::string& name, std::span<const float> values) {
  if (AllFinite(values)) return absl::OkStatus();
  return BadInput(name, " in ", spec.path(), " holds a NaN or an infinity");
}

// A table may also start from a matrix.
bool Fits(const Weights& weights, const proto::Variable& variable) {
  Shape shape = weights.ShapeOf(variable.name());
  if (weights.IsTable(variable.name())) return variable.has_table() && std::ranges::equal(shape, variable.shape());
  if (variable.has_table()) return shape.size() == 2 && shape[1] == variable.shape(0);
  return std::ranges::equal(shape, variable.shape());
}

std::string ShapeOf(const Shape& shape, bool table) {
  return table ? absl::StrCat("(rows, ", shape[0], ")") : ShapeText(shape);
}

absl::Status LoadTable(const proto::WarmStart& spec, const Weights& weights, const std::string& name, int table,
                       const ShardSet::RowSink& write) {
  const auto visit = [&](const Key& key, std::span<const float> values) {
    RETURN_IF_ERROR(CheckFinite(spec, name, values));
    return write({.id = {table, key}, .values = {reinterpret_cast<const char*>(values.data()), values.size_bytes()}});
  };
  return weights.IsTable(name) ? weights.ReadRows(name, visit) : weights.ReadMatrixRows(name, visit);
}

absl::Status Load(const proto::WarmStart& spec, const Layout& layout,
                  absl::FunctionRef<absl::Status(Range, const float*)> visit, const ShardSet::RowSink& write_row) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Weights> weights, Open(spec.path()));
  const std::vector<std::string> listed = weights->Names();
  const std::set<std::string> names(listed.begin(), listed.end());
  std::set<std::string> unused_skips(spec.skip().begin(), spec.skip().end());
  std::vector<int> wanted;
  for (int index = 0; index < layout.variables().size(); ++index) {
    const std::string& name = layout.variables()[index].name();
    const auto skips = [&](const std::string& layer) { return IsWithin(name, layer); };
    std::erase_if(unused_skips, skips);
    if (std::ranges::none_of(spec.skip(), skips)) wanted.push_back(index);
  }
  if (!unused_skips.empty())
    return BadInput("skip: the model has no layer \"", *unused_skips.begin(), "\" with variables");
  for (const int index : wanted) {
    const proto::Variable& variable = layout.variables()[index];
    const std::string advice = absl::StrCat("; to start that layer afresh, add \"",
                                            variable.name().substr(0, variable.name().rfind('/')), "\" to skip");
    if (!names.contains(variable.name())) return BadInput(spec.path(), " has no ", variable.name(), advice);
    if (Fits(*weights, variable)) continue;
    return BadInput(variable.name(), " has shape ",
                    ShapeOf(weights->ShapeOf(variable.name()), weights->IsTable(variable.name())), " in ", spec.path(),
                    ", but ", ShapeOf({variable.shape().begin(), variable.shape().end()}, variable.has_table()),
                    " in the model", advice);
  }
  std::vector<float> values;
  for (const int index : wanted) {
    const std::string& name = layout.variables()[index].name();
    if (layout.variables()[index].has_table()) {
      RETURN_IF_ERROR(LoadTable(spec, *weights, name, layout.TableNumberOf(index), write_row));
    }
    const Range whole = layout.range(index);
    for (const Range indices : Range{0, whole.size()}.Pieces(kPieceFloats)) {
      values.resize(indices.size());
      RETURN_IF_ERROR(weights->Read(name, indices, values.data()));
      RETURN_IF_ERROR(CheckFinite(spec, name, values));
      RETURN_IF_ERROR(visit({whole.begin + indices.begin, whole.begin + indices.end}, values.data()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckWarmStart(const proto::WarmStart& spec, const Layout& layout) {
  return In(kWhere, Load(
                        spec, layout, [](Range, const float*) { return absl::OkStatus(); },
                        [](const Row&) { return absl::OkStatus(); }));
}

absl::Status WarmStart(const proto::WarmStart& spec, const Layout& layout, const ShardSet& shards) {
  return In(kWhere, shards.WriteRows([&](const ShardSet::RowSink& write_row) {
    return Load(
        spec, layout, [&](Range piece, const float* values) { return shards.Write(0, piece, values); }, write_row);
  }));
}

absl::StatusOr<std::string> WarmStartFingerprint(const proto::WarmStart& spec) {
  if (spec.random()) return "";
  ASSIGN_OR_RETURN(const std::unique_ptr<Weights> weights, In(kWhere, Open(spec.path())));
  uint64_t hash = 0;
  std::vector<float> values;
  for (const std::string& name : weights->Names()) {
    hash = StableHash(name, hash);
    if (weights->IsTable(name)) {
      RETURN_IF_ERROR(In(kWhere, weights->ReadRows(name, [&](const Key& key, std::span<const float> row) {
        hash = StableHash({reinterpret_cast<const char*>(&key), sizeof key}, hash);
        hash = StableHash({reinterpret_cast<const char*>(row.data()), row.size_bytes()}, hash);
        return absl::OkStatus();
      })));
      continue;
    }
    for (const Range indices : Range{0, ElementCount(weights->ShapeOf(name))}.Pieces(kPieceFloats)) {
      values.resize(indices.size());
      // An array of integers matters only if the model asks for it.
      if (!weights->Read(name, indices, values.data()).ok()) break;
      hash = StableHash({reinterpret_cast<const char*>(values.data()), static_cast<size_t>(indices.bytes())}, hash);
    }
  }
  return Hex(hash);
}

}  // namespace halyard
