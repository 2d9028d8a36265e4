#include "support/arrays.hpp"

#include "core/random.hpp"

namespace sporkle::testing {

Array random_array(const Shape& shape, std::uint64_t seed, DType dtype) {
  ThreadPool threads(1);
  return random_normal(shape, dtype, seed, 1, threads);
}

Array filled(const Shape& shape, float value, DType dtype) {
  return {ArrayView(&value, DType::float32, shape, Strides(shape.size(), 0)), dtype};
}

std::vector<float> floats(const ArrayView& values) {
  const Array dense(values, DType::float32);
  return {dense.values<float>().begin(), dense.values<float>().end()};
}

::testing::AssertionResult passes(const Check& check) {
  return ::testing::AssertionResult(check.passed())
         << "error " << check.error << ", tolerance " << check.tolerance << ", "
         << check.non_finite_mismatches << " non-finite mismatches";
}

}  // namespace sporkle::testing
