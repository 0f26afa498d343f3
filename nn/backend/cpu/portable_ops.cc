// The ops of nn/ops, which need only their operands' addresses.
#include "nn/backend/cpu/compiler.h"
#include "nn/backend/cpu/kernels.h"

namespace halyard::cpu {

void Compiler::AddLines(const PortableOp& op, const std::vector<Place>& in, const std::vector<Place>& out) {
  std::vector<Place> uses = in;
  uses.append_range(out);
  const Lines lines = LinesOf(op);
  steps_.AddLoop(
      uses, lines.lines, lines.lines * lines.width,
      [=, features = examples_.features, row_bytes = examples_.row_bytes](const Frame& frame, int64_t begin,
                                                                          int64_t end) {
        const Batch& batch = frame.batch;
        Faults faults;
        Operands<float> operands = {};
        operands.batch = {
            features, row_bytes, batch.examples.data(), static_cast<int>(batch.examples.size()), batch.gradient_scale,
            &faults};
        for (size_t i = 0; i < in.size(); ++i) operands.in[i] = frame[in[i]];
        for (size_t i = 0; i < out.size(); ++i) operands.out[i] = frame[out[i]];
        RunLines(op, operands, begin, end);
        if (faults.Any()) frame.Fail(CheckFaults(faults));
      });
}

void Compiler::Add(const PortableOp& kind, const Op& op) {
  // Tables' vectors and their gradients are used where they lie. See RoomFor.
  if (std::holds_alternative<op::LoadVectors>(kind) && finish_.DoesNothing()) {
    Held(op.out[0], Whole()) = {{.place = Plain(op.in[0]), .floats = graph_.tensors[op.out[0]].size}};
    return;
  }
  if (std::holds_alternative<op::LoadVectorsGradient>(kind) && Plain(op.in[0]) == Plain(op.out[0])) return;
  std::vector<Place> in, out;
  // An activation function leaves an image in its convolution's format, unless that has padding to keep zero.
  if (std::holds_alternative<op::Activate>(kind) && CopiesOf(op.in[0])[0].floats == graph_.tensors[op.in[0]].size) {
    const Stored x = CopiesOf(op.in[0])[0];
    in = {x.place, op.in[1] == kNoTensor ? Place() : dnn_.In(x.format, CopiesOf(op.in[1])).place};
    out = {NewLike(op.out[0], x)};
  } else {
    for (const TensorId id : op.in) in.push_back(Plain(id));
    for (const TensorId id : op.out) {
      out.push_back(id == kNoTensor || graph_.tensors[id].storage == Storage::kGradient ? Plain(id) : New(id));
    }
  }
  AddLines(kind, in, out);
}

}  // namespace halyard::cpu
