#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "sporkle/sporkle.hpp"

namespace sporkle::testing {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

Array random_array(const Shape& shape, std::uint64_t seed, DType dtype = DType::float32);
Array filled(const Shape& shape, float value, DType dtype = DType::float32);

/// In row-major order. A NaN equals nothing, so a comparison of these cannot pass over one.
std::vector<float> floats(const ArrayView& values);

::testing::AssertionResult passes(const Check& check);

template <class Exception = InputError>
auto throws(const std::string& text) {
  return ::testing::ThrowsMessage<Exception>(::testing::HasSubstr(text));
}

}  // namespace sporkle::testing
