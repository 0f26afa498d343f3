// Ops that are mostly matrix products.
#include "nn/backend/cuda/compiler.h"

namespace halyard::cuda {
namespace {

bool IsThin(const Product& size) {
  constexpr int64_t kMostInputValues = 1 << 18;
  return size.out <= kMostThinOutputs && size.rows <= kMostRowsInOneBlock && size.rows * size.in <= kMostInputValues;
}

}  // namespace

void Compiler::AddProduct(const Multiplication& product, Operand a, Operand b, Operand bias, Operand c, bool branch) {
  const ProductPlan plan = card_.cublas().Plan(product, precision_);
  const Operand workspace = list_.NewBuffer(plan.workspace_bytes);
  (list_.*(branch ? &LaunchList::AddBranch : &LaunchList::Add))({a, b, c, workspace}, [=](const Lane& lane) {
    plan.launch(lane.stream, lane[a], lane[b], lane[bias], lane[c], lane[workspace]);
  });
}

void Compiler::Add(const op::Dense& product, const Op& op) {
  if (IsThin(product)) {
    const Operand x = Of(op.in[0]), kernel = Weights(op.in[1]);
    tail_.TakeBias(Of(op.in[2]), product.out);
    return AddTailed({x}, op, [=](const Lane& lane, const Tail& tail, void* y) {
      MultiplyThin(lane, product, lane[x], lane[kernel], tail, y);
    });
  }
  // cuBLAS can add the bias, and apply a ReLU that nothing comes before.
  Finish& finish = tail_.tail.finish;
  const bool relu = !finish.Adds() && !finish.Rescales() && std::exchange(finish.relu, false);
  const Operand bias = Weights(op.in[2]);
  AddProduct({.size = product, .bias = bias.exists(), .relu = relu}, Of(op.in[0]), Weights(op.in[1]), bias,
             Of(op.out[0]));
}

void Compiler::Add(const op::DenseInputGradient& product, const Op& op) {
  if (IsThin(product)) {
    const Operand dy = Of(op.in[0]), kernel = Weights(op.in[1]);
    return AddTailed({dy}, op, [=](const Lane& lane, const Tail& tail, void* dx) {
      MultiplyThinBack(lane, product, lane[dy], lane[kernel], tail, dx);
    });
  }
  AddProduct({.size = {product.rows, product.out, product.in}, .transpose_b = true}, Of(op.in[0]), Weights(op.in[1]),
             {}, Of(op.out[0]));
}

void Compiler::Add(const op::DenseKernelGradient& product, const Op& op) {
  if (IsThin(product)) {
    const Operand x = Of(op.in[0]), dy = Of(op.in[1]), dkernel = Of(op.out[0]), dbias = Of(op.out[1]);
    return list_.AddBranch({x, dy}, [=](const Lane& lane) {
      ThinGradient(lane, product, lane[x], lane[dy], lane.As(dkernel), lane.As(dbias));
    });
  }
  AddProduct({.size = {product.in, product.rows, product.out}, .transpose_a = true, .float_result = true}, Of(op.in[0]),
             Of(op.in[1]), {}, Of(op.out[0]), /*branch=*/true);
  AddBiasGradient(op.in[1], op.out[1]);
}

void Compiler::Add(const op::BiasGradient&, const Op& op) { AddBiasGradient(op.in[0], op.out[0]); }

void Compiler::Add(const op::Products& products, const Op& op) {
  AddProduct({.size = products,
              .count = products.count,
              .transpose_a = products.transpose_a,
              .transpose_b = products.transpose_b},
             Of(op.in[0]), Of(op.in[1]), {}, Of(op.out[0]));
}

void Compiler::Add(const op::Gru& gru, const Op& op) {
  const Product size = {graph_.rows, gru.units, 3 * gru.units};
  const Operand state = list_.NewBuffer(BytesFor(size.rows * size.in));
  const Operand product = list_.NewBuffer(size.rows * size.out * sizeof(float));
  for (int step = 0; step < gru.steps; ++step) {
    if (step > 0) AddProduct({.size = size, .float_result = true}, state, Weights(op.in[1]), {}, product);
    AddLines(op::GruStep{{{size.rows, gru.units}, gru.steps, step, gru.sequences}},
             {Of(op.in[0]), product, Of(op.in[2]), Of(op.in[3])}, {Of(op.out[0]), Of(op.out[1]), Of(op.out[2]), state});
  }
}

void Compiler::Add(const op::GruGradient& gru, const Op& op) {
  const Product size = {graph_.rows, 3 * gru.units, gru.units};
  const Operand dproduct = list_.NewBuffer(BytesFor(size.rows * size.in));
  const Operand dstate = list_.NewBuffer(size.rows * size.out * sizeof(float));
  const Operand passed = list_.NewBuffer(size.rows * size.out * sizeof(float));
  for (int step = gru.steps - 1; step >= 0; --step) {
    AddLines(op::GruStepGradient{{{size.rows, gru.units}, gru.steps, step, gru.sequences}},
             {Of(op.in[0]), dstate, Of(op.in[2]), Of(op.in[3])}, {Of(op.out[0]), Of(op.out[1]), passed, dproduct});
    if (step > 0)
      AddProduct({.size = size, .transpose_b = true, .float_result = true}, dproduct, Weights(op.in[1]), {}, dstate);
  }
}

bool Compiler::FusesProduct(const Recurrence& lstm) const {
  // An estimate of where the product is large enough for cuBLAS to win back the cost of a second launch.
  constexpr int64_t kMostFusedWork = int64_t{256} * 512 * 512;
  return lstm.units % kLstmTile == 0 && int64_t{graph_.rows} * lstm.units * lstm.units <= kMostFusedWork &&
         precision_ != GpuPrecision::kExact;
}

// Each step multiplies what the one before it carried over by the recurrent kernel: states going forward, and the
// gates' gradients going back.
template <typename LaunchStep>
void Compiler::AddRecurrence(const Recurrence& lstm, bool forward, Operand recurrent, Operand gates, Operand cells,
                             Operand mask, const std::vector<Operand>& uses, const LaunchStep& launch) {
  const int rows = graph_.rows;
  const int64_t units = lstm.units;
  const bool fused = FusesProduct(lstm);
  const Product size = {rows, forward ? units : 4 * units, forward ? 4 * units : units};
  const int64_t carried_bytes = BytesFor(RoundUp(rows, kLstmTile) * size.in);
  const Operand carried[] = {list_.NewLastingBuffer(carried_bytes), list_.NewLastingBuffer(carried_bytes)};
  const Operand product = fused ? Operand() : list_.NewBuffer(rows * size.out * sizeof(float));
  std::vector<Operand> all = uses;
  all.insert(all.end(), {recurrent, gates, cells, mask, product});
  for (int done = 0; done < lstm.steps; ++done) {
    const Operand in = carried[done % 2], out = carried[1 - done % 2];
    if (done > 0 && !fused) {
      AddProduct({.size = size, .transpose_b = !forward, .float_result = true}, in, recurrent, {}, product);
    }
    list_.Add(all, [=](const Lane& lane) {
      launch(lane, {lstm, rows, forward ? done : lstm.steps - 1 - done, lane.As(gates), lane.As(cells),
                    done > 0 && fused ? lane[recurrent] : nullptr, done > 0 ? lane.As(product) : nullptr, lane[in],
                    lane[out], lane[mask]});
    });
  }
}

void Compiler::Add(const op::Lstm& lstm, const Op& op) {
  const Operand inputs = Of(op.in[0]), y = Of(op.out[0]), states = Of(op.out[1]);
  AddRecurrence(lstm, true, FusesProduct(lstm) ? prepared_[{op.in[1], false}] : Weights(op.in[1]), Of(op.out[2]),
                Of(op.out[3]), Of(op.in[2]), {inputs, y, states}, [=](const Lane& lane, const LstmOperands& operands) {
                  LstmStep(lane, operands, lane[inputs], lane[states], lane[y]);
                });
}

void Compiler::Add(const op::LstmGradient& lstm, const Op& op) {
  const Operand dy = Of(op.in[0]), dinputs = Of(op.out[0]);
  const Operand dcell = list_.NewBuffer(int64_t{2} * graph_.rows * lstm.units * sizeof(float));
  AddRecurrence(lstm, false, Weights(op.in[1]), Of(op.in[2]), Of(op.in[3]), Of(op.in[4]), {dy, dinputs, dcell},
                [=](const Lane& lane, const LstmOperands& operands) {
                  LstmStepGradient(lane, operands, lane[dy], lane.As(dcell), lane[dinputs]);
                });
}

}  // namespace halyard::cuda
