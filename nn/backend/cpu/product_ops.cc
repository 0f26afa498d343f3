// Ops that are mostly matrix products.
#include "nn/backend/cpu/compiler.h"
#include "nn/backend/cpu/kernels.h"
#include "nn/backend/cpu/products.h"

namespace halyard::cpu {
namespace {

// A thin product would spend more on packing than on arithmetic.
bool SuitsProductKernels(const PlacedProduct& product) {
  return HasProductKernels() && product.size.out >= kPanelColumns && (product.recurrent || product.size.rows >= 12);
}

}  // namespace

void Compiler::Add(const op::Dense& product, const Op& op) {
  AddProduct({.size = {product, 1},
              .a = Plain(op.in[0]),
              .b = Plain(op.in[1]),
              .bias = Plain(op.in[2]),
              .relu = TakeRelu(),
              .c = New(op.out[0])});
}

void Compiler::Add(const op::DenseInputGradient& product, const Op& op) {
  const op::Products size = {{product.rows, product.out, product.in}, 1, /*transpose_a=*/false, /*transpose_b=*/true};
  AddProduct({.size = size, .a = Plain(op.in[0]), .b = Plain(op.in[1]), .c = New(op.out[0])});
}

void Compiler::Add(const op::DenseKernelGradient& product, const Op& op) {
  const op::Products size = {{product.in, product.rows, product.out}, 1, /*transpose_a=*/true};
  const Place dy = Plain(op.in[1]);
  AddProduct({.size = size, .a = Plain(op.in[0]), .b = dy, .c = Plain(op.out[0])});
  if (op.out[1] != kNoTensor) AddBiasGradient({product.rows, static_cast<int>(product.out)}, dy, Plain(op.out[1]));
}

void Compiler::Add(const op::BiasGradient& matrix, const Op& op) {
  AddBiasGradient(matrix, Plain(op.in[0]), Plain(op.out[0]));
}

void Compiler::AddBiasGradient(const op::BiasGradient& matrix, Place dy, Place dbias) {
  steps_.AddLoop({dy}, matrix.columns, matrix.rows * matrix.columns,
                 [=](const Frame& frame, int64_t begin, int64_t end) {
                   SumColumns(frame[dy], matrix.rows, matrix.columns, begin, end, frame[dbias]);
                 });
}

void Compiler::Add(const op::Products& products, const Op& op) {
  AddProduct({.size = products, .a = Plain(op.in[0]), .b = Plain(op.in[1]), .c = New(op.out[0])});
}

void Compiler::AddRecurrentProduct(const Product& size, Place x, Place kernel, bool transposed, Place y) {
  AddProduct({.size = {size, 1, /*transpose_a=*/false, transposed}, .a = x, .b = kernel, .c = y, .recurrent = true});
}

void Compiler::AddProduct(const PlacedProduct& product) {
  if (dnn_.rounds() || !SuitsProductKernels(product)) {
    dnn_.Multiply(product);
    return;
  }
  const op::Products& size = product.size;
  const int parts = steps_.threads();
  const Place b = product.recurrent ? Packed(size, product.b) : product.b;
  const Place scratch = NewFloats(parts * kProductScratchFloats);
  const int64_t work = size.count * size.rows * size.in * size.out / 16;
  steps_.AddParts({product.a, b, product.bias, product.c, scratch}, work, [=](const Frame& frame, int part) {
    const ProductOperands operands = {frame[product.a],    frame[b],     product.recurrent,
                                      frame[product.bias], product.relu, frame[product.c]};
    MultiplyPart(product.size, operands, part, parts, frame[scratch] + part * kProductScratchFloats);
  });
}

Place Compiler::Packed(const op::Products& size, Place kernel) {
  Place& known = packed_[{kernel.storage, kernel.at, size.transpose_b}];
  if (known.exists()) return known;
  const Place packed = NewFloats(PackedFloats(size));
  steps_.Add({kernel, packed}, [=](const Frame& frame) { PackRightOperand(size, frame[kernel], frame[packed]); });
  return known = packed;
}

}  // namespace halyard::cpu
