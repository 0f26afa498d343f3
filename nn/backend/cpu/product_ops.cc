// Ops that are mostly matrix products.
#include "nn/backend/cpu/compiler.h"
#include "nn/backend/cpu/kernels.h"

namespace halyard::cpu {

void Compiler::Add(const op::Dense& product, const Op& op) {
  dnn_.Dense(product, Plain(op.in[0]), Plain(op.in[1]), Plain(op.in[2]), TakeRelu(), New(op.out[0]));
}

void Compiler::Add(const op::DenseInputGradient& product, const Op& op) {
  dnn_.DenseInputGradient(product, Plain(op.in[0]), Plain(op.in[1]), New(op.out[0]));
}

void Compiler::Add(const op::DenseKernelGradient& product, const Op& op) {
  const Place dy = Plain(op.in[1]);
  dnn_.DenseKernelGradient(product, Plain(op.in[0]), dy, Plain(op.out[0]));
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
  dnn_.Products(products, Plain(op.in[0]), Plain(op.in[1]), New(op.out[0]));
}

}  // namespace halyard::cpu
