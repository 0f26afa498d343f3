#include "nn/backend/cpu/products.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <random>
#include <utility>
#include <vector>

namespace halyard::cpu {
namespace {

class Products : public testing::Test {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~(HWY_AVX2 - 1));
    if (!HasProductKernels()) GTEST_SKIP() << "this processor lacks AVX2";
  }

  int64_t Upto(int64_t most) { return std::uniform_int_distribution<int64_t>(1, most)(random_); }

  // Their products and sums are exact.
  std::vector<float> SmallIntegers(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(Upto(9) - 5);
    return values;
  }

  std::mt19937 random_{1};
};

std::vector<float> Multiplied(const op::Products& size, ProductOperands operands, int parts) {
  std::vector<float> c(size.count * size.rows * size.out, NAN), scratch(kProductScratchFloats, NAN);
  std::vector<float> packed(PackedFloats(size), NAN);
  if (operands.packed) PackRightOperand(size, std::exchange(operands.b, packed.data()), packed.data());
  operands.c = c.data();
  for (int part = 0; part < parts; ++part) MultiplyPart(size, operands, part, parts, scratch.data());
  return c;
}

std::vector<float> Expected(const op::Products& size, const ProductOperands& operands) {
  std::vector<float> c;
  for (int64_t i = 0; i < size.count; ++i) {
    const float *a = operands.a + i * size.rows * size.in, *b = operands.b + i * size.in * size.out;
    for (int64_t row = 0; row < size.rows; ++row) {
      for (int64_t column = 0; column < size.out; ++column) {
        float sum = operands.bias != nullptr ? operands.bias[column] : 0;
        for (int64_t k = 0; k < size.in; ++k) {
          sum += a[size.transpose_a ? k * size.rows + row : row * size.in + k] *
                 b[size.transpose_b ? column * size.in + k : k * size.out + column];
        }
        c.push_back(operands.relu ? std::max(sum, 0.0F) : sum);
      }
    }
  }
  return c;
}

TEST_F(Products, AreExactOnIntegersOfAnyShapeInAnyParts) {
  for (int round = 0; round < 300; ++round) {
    const bool large = round % 3 == 0, packed = Upto(3) == 1;
    const op::Products size = {{Upto(large ? 110 : 14), Upto(large ? 600 : 14), Upto(large ? 450 : 35)},
                               packed ? 1 : Upto(3),
                               Upto(2) == 1,
                               Upto(2) == 1};
    const std::vector<float> a = SmallIntegers(size.count * size.rows * size.in), bias = SmallIntegers(size.out);
    const std::vector<float> b = SmallIntegers(size.count * size.in * size.out);
    const ProductOperands operands = {a.data(), b.data(), packed, Upto(2) == 1 ? bias.data() : nullptr, Upto(2) == 1};
    ASSERT_EQ(Multiplied(size, operands, Upto(5)), Expected(size, operands)) << "in round " << round;
  }
}

TEST_F(Products, AReluKeepsANan) {
  const std::vector<float> a = {NAN}, b(kPanelColumns, 1);
  const ProductOperands operands = {.a = a.data(), .b = b.data(), .relu = true};
  EXPECT_TRUE(std::isnan(Multiplied({{1, 1, kPanelColumns}, 1}, operands, 1)[0]));
}

}  // namespace
}  // namespace halyard::cpu
