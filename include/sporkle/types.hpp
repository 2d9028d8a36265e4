// The vocabulary that arrays, tensors and operators share.
#pragma once

#if __cplusplus <= 201703L
#error "Sporkle's C++ headers need -std=c++20 or later; <sporkle.h> does not"
#endif

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

#include "sporkle/export.h"

namespace sporkle {

/// Extents, outermost first: an NHWC image batch has the shape {N, H, W, C}.
using Shape = std::vector<std::int64_t>;

/// The distance between neighbours along each axis, in elements. May be negative or zero.
using Strides = std::vector<std::int64_t>;

enum class DType : std::uint8_t {
  float32,
  float16,
  float64,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  boolean,
  bfloat16,  ///< The upper half of a float32.
};

/// What the axes of an image batch mean.
enum class Layout : std::uint8_t { nchw, nhwc };

/// How much accuracy an operator may trade for speed; see docs/accuracy.md.
enum class Precision : std::uint8_t { strict, fast };

SPORKLE_API std::size_t size_of(DType dtype);

SPORKLE_API std::string_view to_string(DType dtype);
SPORKLE_API std::string_view to_string(Layout layout);
SPORKLE_API std::string_view to_string(Precision precision);

/// The inverses of to_string. An unknown name is an InputError that lists the known ones.
SPORKLE_API DType parse_dtype(std::string_view name);
SPORKLE_API Layout parse_layout(std::string_view name);
SPORKLE_API Precision parse_precision(std::string_view name);

/// The dtype of a C++ arithmetic type. Plain char has none: its sign depends on the platform.
template <class T>
  requires(std::is_arithmetic_v<T> && sizeof(T) <= 8 && !std::is_same_v<std::remove_cv_t<T>, char>)
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<std::remove_cv_t<T>, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    static_assert(sizeof(T) >= 4, "give a pointer and DType::float16 for a 16-bit float type");
    return sizeof(T) == 4 ? DType::float32 : DType::float64;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_signed_v<T> ? DType::int8 : DType::uint8;
  } else if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? DType::int16 : DType::uint16;
  } else if constexpr (sizeof(T) == 4) {
    return std::is_signed_v<T> ? DType::int32 : DType::uint32;
  } else {
    return std::is_signed_v<T> ? DType::int64 : DType::uint64;
  }
}

}  // namespace sporkle
