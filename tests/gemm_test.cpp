#include "support/arrays.hpp"
#include "support/devices.hpp"

namespace sporkle::testing {
namespace {

using ::testing::ElementsAre;

// Small whole numbers, whose products and sums are exact in any order.
Array whole_numbers(const Shape& shape, std::int64_t seed) {
  Array array(shape);
  for (float& value : array.values<float>()) {
    seed = ((seed * 75) + 74) % 65537;
    value = static_cast<float>((seed % 7) - 3);
  }
  return array;
}

Array transposed(const Array& matrix) {
  const Shape& shape = matrix.shape();
  return Array(ArrayView(matrix.data(), matrix.dtype(), {shape[1], shape[0]}, {1, shape[1]}));
}

std::vector<float> product(const Array& a, const Array& b) {
  const auto depth = static_cast<std::size_t>(b.shape()[0]);
  const auto columns = static_cast<std::size_t>(b.shape()[1]);
  std::vector<float> sums(static_cast<std::size_t>(a.shape()[0]) * columns);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    for (std::size_t k = 0; k < depth; ++k) {
      sums[i] += a.values<float>()[(i / columns * depth) + k] *
                 b.values<float>()[(k * columns) + (i % columns)];
    }
  }
  return sums;
}

class Gemm : public DeviceTest {
 protected:
  Array a_ = whole_numbers({70, 37}, 1);
  Array b_ = whole_numbers({37, 44}, 2);
};
SPORKLE_ON_EVERY_DEVICE(Gemm);

TEST_P(Gemm, PacksHalvesForMatrixUnitsOnlyIfManyRowsShareThem) {
  if (!runtime_.capabilities().matrix_units) GTEST_SKIP() << "the device has no matrix units";
  const Array b(whole_numbers({64, 32}, 2), DType::float16);
  for (const auto& [rows, algorithm] : {std::pair{1024, "matrix-tiled"}, {4096, "matrix-gemm"}}) {
    const Array a(whole_numbers({rows, 64}, 1), DType::float16);
    EXPECT_EQ(tune_gemm(device_, a, b, {}, {}, {.seconds = 0}).choice.algorithm, algorithm);
    EXPECT_EQ(floats(gemm(device_, a, b)),
              product(Array(a, DType::float32), Array(b, DType::float32)));
  }
}

TEST_P(Gemm, MultipliesWithEitherOperandTransposed) {
  const std::vector<float> expected = product(a_, b_);
  const Array output = gemm(device_, a_, b_);
  EXPECT_EQ(output.shape(), (Shape{70, 44}));
  EXPECT_EQ(floats(output), expected);
  EXPECT_EQ(floats(gemm(device_, transposed(a_), b_, {}, {.transpose_a = true})), expected);
  EXPECT_EQ(floats(gemm(device_, a_, transposed(b_), {}, {.transpose_b = true})), expected);
  EXPECT_EQ(floats(gemm(device_, a_, b_, {}, {.algorithm = "naive"})), expected);
  EXPECT_EQ(floats(gemm(device_, Array(a_, DType::float16), Array(b_, DType::float16))), expected);
}

TEST_P(Gemm, SeesNewValuesInTheSameTensors) {
  const Tensor a = device_.tensor(a_);
  Tensor b = device_.tensor(b_);
  const Tensor before = gemm(a, b);
  const Array other = whole_numbers(b_.shape(), 3);
  b.write(other);
  EXPECT_EQ(floats(gemm(a, b).read()), product(a_, other));
  EXPECT_EQ(floats(before.read()), product(a_, b_));
}

TEST_P(Gemm, WritesIntoATensorOfItsOwn) {
  Tensor output = device_.empty({70, 44});
  gemm_into(output, device_.tensor(a_), device_.tensor(b_));
  EXPECT_EQ(floats(output.read()), product(a_, b_));

  Tensor square = device_.tensor(filled({2, 2}, 1));
  EXPECT_THAT([&] { gemm_into(output, square, square); }, throws("[2, 2]"));
  EXPECT_THAT([&] { gemm_into(square, square, square); }, throws("a tensor of its own"));
}

TEST_P(Gemm, FusesBiasAndActivation) {
  const std::vector<float> a{1, 2};
  const std::vector<float> b{3, -4};
  const std::vector<float> bias{10, 5};
  EXPECT_THAT(floats(gemm(device_, ArrayView(a, {2, 1}), ArrayView(b, {1, 2}), ArrayView(bias, {2}),
                          {.activation = {Activation::Kind::relu}})),
              ElementsAre(13, 1, 16, 0));
}

TEST_P(Gemm, TakesEmptyMatrices) {
  EXPECT_EQ(gemm(device_, Array({0, 3}), filled({3, 2}, 1)).shape(), (Shape{0, 2}));
  EXPECT_EQ(gemm(device_, filled({2, 3}, 1), Array({3, 0})).shape(), (Shape{2, 0}));
  EXPECT_THAT(floats(gemm(device_, Array({1, 0}), Array({0, 2}), filled({2}, 5))),
              ElementsAre(5, 5));
}

TEST_P(Gemm, BroadcastsBatches) {
  const Array a = whole_numbers({2, 1, 5, 7}, 1);
  const Array b = whole_numbers({3, 7, 4}, 2);
  const auto matrix = [](const Array& batch, std::int64_t index, const Shape& shape) {
    const auto first = static_cast<std::size_t>(index * shape[0] * shape[1]);
    return Array(ArrayView(&batch.values<float>()[first], DType::float32, shape));
  };
  std::vector<float> expected;
  for (std::int64_t i = 0; i < 6; ++i) {
    const std::vector<float> sums = product(matrix(a, i / 3, {5, 7}), matrix(b, i % 3, {7, 4}));
    expected.insert(expected.end(), sums.begin(), sums.end());
  }
  const Array output = gemm(device_.tensor(a), device_.tensor(b)).read();
  EXPECT_EQ(output.shape(), (Shape{2, 3, 5, 4}));
  EXPECT_EQ(floats(output), expected);
  EXPECT_THAT([&] { gemm(device_, whole_numbers({2, 5, 7}, 1), b); },
              throws("must be equal or 1; got [2, 5, 7] and [3, 7, 4]"));
}

TEST_P(Gemm, RunsOnEitherOperatorsKernelsByName) {
  for (const char* const algorithm : {"tiled", "gemv", "implicit-gemm"})
    EXPECT_EQ(floats(gemm(device_, a_, b_, {}, {.algorithm = algorithm})), product(a_, b_));
}

TEST_P(Gemm, RefusesShapesThatDoNotMeet) {
  EXPECT_THAT([&] { gemm(device_, a_, a_); },
              throws("gemm: a must be [M, K] and b must be [K, N]; got [70, 37] and [70, 37]"));
}

}  // namespace
}  // namespace sporkle::testing
