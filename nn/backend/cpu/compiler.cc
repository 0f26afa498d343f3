#include "nn/backend/cpu/compiler.h"
#include "nn/backend/cpu/kernels.h"

namespace halyard::cpu {
namespace {

// A dropout mask is drawn in the graph's order, and an offset would spoil a format's padding.
bool WorksInAnyFormat(const Finish& finish) { return !finish.Drops() && finish.offset == 0; }

}  // namespace

void PlacedFinish::Apply(const Frame& frame, uint64_t mask_key, Place in, Place out, int64_t at, int64_t count) const {
  ApplyFinish(finish, mask_key, frame[in] + at, addend.exists() ? frame[addend] + at : nullptr,
              gate.exists() ? frame[gate] + at : nullptr, frame[out] + at, count);
}

void Compiler::Compile() {
  const auto tiled = [&](const Op& op) { return tiling_.Covers(op); };
  for (auto op = graph_.ops.begin(); op != graph_.ops.end();) {
    const auto end = tiled(*op) ? std::find_if_not(op, graph_.ops.end(), tiled) : op + 1;
    for (const Range part : tiled(*op) ? tiling_.tiles() : std::vector{Whole()}) {
      part_ = part;
      rows_ = part.size();
      std::for_each(op, end, [&](const Op& each) { Compile(each); });
    }
    op = end;
  }
}

void Compiler::Compile(const Op& op) {
  finish_ = op.finish;
  std::visit([&](const auto& kind) { Add(kind, op); }, op.kind);
  if (!finish_.DoesNothing()) AddFinish(op.out[0], op.out[0]);
  if (part_.end < graph_.rows) return;
  for (const Tensor& gradient : graph_.PenalizedBy(op)) {
    AddLines(op::PenaltyGradient{FlatLines::Of(gradient.size), gradient.regularizer},
             {{Storage::kVariable, gradient.offset}}, {{Storage::kGradient, gradient.offset}});
  }
  const auto is_gradient = [&](TensorId id) {
    return id != kNoTensor && graph_.tensors[id].storage == Storage::kGradient;
  };
  const int64_t from = final_from_[&op - graph_.ops.data()];
  // Moving statistics are few, and wait for the last layer's gradients.
  if (from < announced_ && !op.Is<op::BatchNorm>() && std::ranges::any_of(op.out, is_gradient)) {
    steps_.Add({}, [from](const Frame& frame) { frame.ready(from); });
    announced_ = from;
  }
}

Stored Compiler::Slice(TensorId id, Place whole) const {
  return {.place = {whole.storage, whole.at, part_.begin * WidthOf(id)}, .floats = rows_ * WidthOf(id)};
}

Copies& Compiler::CopiesOf(TensorId id) {
  Copies& held = Held(id, part_);
  if (!held.empty()) return held;
  if (part_ != Whole()) return held = {Slice(id, dnn_.In(nullptr, Held(id, Whole())).place)};
  const Place whole = New(id);
  for (const Range tile : tiling_.tiles()) {
    const Stored piece = dnn_.In(nullptr, Held(id, tile));
    steps_.Add({piece.place, whole}, [=, at = tile.begin * WidthOf(id)](const Frame& frame) {
      std::copy_n(frame[piece.place], piece.floats, frame[whole] + at);
    });
  }
  return held;
}

Place Compiler::Plain(TensorId id) {
  if (id == kNoTensor) return {};
  const Tensor& tensor = graph_.tensors[id];
  if (tensor.storage == Storage::kVariable || tensor.storage == Storage::kGradient) {
    return {tensor.storage, tensor.offset};
  }
  return dnn_.In(nullptr, CopiesOf(id)).place;
}

Stored Compiler::Blocked(TensorId id, int channels) {
  const Stored stored = CopiesOf(id)[0];
  // A reshaped image has other channels than its format.
  const bool readable = !stored.format || (ChannelBlock(*stored.format) != 0 && ChannelsOf(*stored.format) == channels);
  return readable ? stored : dnn_.In(nullptr, CopiesOf(id));
}

Place Compiler::RoomFor(TensorId id) {
  const auto stores = std::ranges::find_if(
      graph_.ops, [&](const Op& op) { return op.AsPortable<op::LoadVectorsGradient>() && op.in[0] == id; });
  return stores != graph_.ops.end() ? Plain(stores->out[0]) : NewFloats(graph_.tensors[id].size);
}

Place Compiler::New(TensorId id) {
  if (part_.begin == 0) Held(id, Whole()) = {{.place = RoomFor(id), .floats = graph_.tensors[id].size}};
  return CopiesOf(id)[0].place;
}

Place Compiler::NewLike(TensorId id, Stored model) {
  model.place = steps_.NewBuffer(model.floats * sizeof(float));
  Held(id, part_) = {model};
  return model.place;
}

bool Compiler::TakeRelu() {
  Finish rest = finish_;
  rest.relu = false;
  return rest.DoesNothing() && std::exchange(finish_.relu, false);
}

PlacedFinish Compiler::PlaceFinish(const Format& format) {
  const Finish finish = std::exchange(finish_, {});
  return {finish, finish.Adds() ? dnn_.In(format, CopiesOf(finish.addend)).place : Place(),
          finish.Gates() ? dnn_.In(format, CopiesOf(finish.gate)).place : Place()};
}

PlacedFinish Compiler::TakeFinish(const Format& format, bool wanted) {
  return wanted && WorksInAnyFormat(finish_) ? PlaceFinish(format) : PlacedFinish();
}

void Compiler::AddFinish(TensorId in, TensorId out) {
  const Stored x = dnn_.In(WorksInAnyFormat(finish_) ? CopiesOf(in)[0].format : nullptr, CopiesOf(in));
  const PlacedFinish placed = PlaceFinish(x.format);
  if (in == out) Held(out, part_) = {x};
  const Place y = in == out ? x.place : NewLike(out, x);
  const int64_t width = x.floats / rows_;
  steps_.AddLoop({x.place, placed.addend, placed.gate, y}, rows_, x.floats,
                 [=, first_row = part_.begin](const Frame& frame, int64_t begin, int64_t end) {
                   const int64_t together = placed.finish.Drops() ? 1 : end - begin;
                   for (int64_t row = begin; row < end; row += together) {
                     const uint64_t key =
                         placed.finish.MaskKey(frame.batch.epoch_key, frame.batch.first_position + first_row + row);
                     placed.Apply(frame, key, x.place, y, row * width, together * width);
                   }
                 });
}

}  // namespace halyard::cpu
