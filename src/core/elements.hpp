// Reading arrays of any dtype and strides.
#pragma once

#include <bit>
#include <cstdint>

#include "core/error.hpp"
#include "core/thread_pool.hpp"
#include "sporkle/array.hpp"

namespace sporkle {

#if defined(__aarch64__) && !defined(__clang__) && __GNUC__ < 13
using Half = __fp16;  // There, only C has the standard name.
#else
using Half = _Float16;
#endif

/// The upper half of a float32, to which it rounds with ties to even.
class BFloat16 {
 public:
  BFloat16() = default;
  template <class Number>
  explicit BFloat16(Number value) {
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    const std::uint32_t rounded = is_nan ? bits | 0x400000U : bits + 0x7fffU + ((bits >> 16) & 1U);
    bits_ = static_cast<std::uint16_t>(rounded >> 16);
  }

  // NOLINTNEXTLINE(google-explicit-constructor): it widens exactly, as Half does.
  operator float() const { return std::bit_cast<float>(std::uint32_t{bits_} << 16); }

 private:
  std::uint16_t bits_;
};

/// Calls `visitor` with a zero of the C++ type that stores `dtype`.
template <class Visitor>
auto visit_dtype(DType dtype, Visitor visitor) {
  // clang-format off
  switch (dtype) {
    case DType::float32: return visitor(float{});
    case DType::float16: return visitor(Half{});
    case DType::bfloat16: return visitor(BFloat16{});
    case DType::float64: return visitor(double{});
    case DType::int8:    return visitor(std::int8_t{});
    case DType::int16:   return visitor(std::int16_t{});
    case DType::int32:   return visitor(std::int32_t{});
    case DType::int64:   return visitor(std::int64_t{});
    case DType::uint16:  return visitor(std::uint16_t{});
    case DType::uint32:  return visitor(std::uint32_t{});
    case DType::uint64:  return visitor(std::uint64_t{});
    case DType::uint8:
    case DType::boolean: return visitor(std::uint8_t{});
  }
  // clang-format on
  fail("{} is not a dtype", static_cast<int>(dtype));
}

constexpr bool is_float(DType dtype) {
  return dtype == DType::float16 || dtype == DType::float32 || dtype == DType::float64 ||
         dtype == DType::bfloat16;
}

/// Whether it is of the 8-bit codes that integer layers take.
constexpr bool is_code(DType dtype) {
  return dtype == DType::int8 || dtype == DType::uint8;
}

/// The dtype in which a model stores values that were given as `dtype`.
constexpr DType storage_dtype(DType dtype) {
  return dtype == DType::float16 ? DType::float16 : DType::float32;
}

/// These take the two storage dtypes.
inline const void* element_at(const void* data, DType dtype, std::int64_t index) {
  return static_cast<const std::byte*>(data) + (index * (dtype == DType::float16 ? 2 : 4));
}
inline void* element_at(void* data, DType dtype, std::int64_t index) {
  return const_cast<void*>(element_at(static_cast<const void*>(data), dtype, index));
}
inline float load_float(const void* data, DType dtype, std::int64_t index) {
  return dtype == DType::float16 ? static_cast<float>(static_cast<const Half*>(data)[index])
                                 : static_cast<const float*>(data)[index];
}

bool is_aligned(const ArrayView& view);
/// By the first and the last byte that each reaches.
bool may_overlap(const ArrayView& a, const ArrayView& b);

/// Whether it holds an integer that float32 would round.
bool has_integers_past_float32(const ArrayView& view);

/// Writes `count` elements of `source`, from the `first` in row-major order, densely as `dtype`.
/// Any dtype converts to a floating-point one; other conversions are an InputError.
void copy_elements(const ArrayView& source, std::int64_t first, std::int64_t count,
                   void* destination, DType dtype);
/// The same, shared among the threads if it is large: one core copies at a fraction of a bus's
/// rate.
void copy_elements(const ArrayView& source, std::int64_t first, std::int64_t count,
                   void* destination, DType dtype, ThreadPool& threads);
/// The same, for a destination that no core will read soon. If it is large, its stores pass the
/// caches by, which saves reading each line before it is overwritten.
void stream_elements(const ArrayView& source, void* destination, DType dtype, ThreadPool& threads);
void copy_bytes(const void* source, std::size_t bytes, void* destination, ThreadPool& threads);

}  // namespace sporkle
