// Size arithmetic that cannot overflow. A shape that has passed element_count may be multiplied
// out, in elements or in bytes, with no further checks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "sporkle/types.hpp"

namespace sporkle {

constexpr std::size_t kMaxRank = 32;
constexpr std::int64_t kMaxElements = std::int64_t{1} << 48;

/// Throws InputError, which begins with `what`, for a negative extent or a shape past the limits.
std::int64_t element_count(const Shape& shape, std::string_view what = "an array");

std::size_t byte_count(const Shape& shape, DType dtype);

/// Throws InputError unless the caller's memory is exactly that of such an array.
void require_room(const void* destination, std::size_t bytes, const Shape& shape, DType dtype);

Strides dense_strides(const Shape& shape);

/// "[1, 3, 224, 224]".
std::string format_shape(const Shape& shape);

/// The extents, or the strides, of an image batch by name.
struct ImageAxes {
  std::int64_t batch = 1;
  std::int64_t channels = 1;
  std::int64_t height = 1;
  std::int64_t width = 1;

  /// `values` has four entries, or three and no batch.
  static ImageAxes from(const Shape& values, Layout layout);

  [[nodiscard]] Shape in_order(Layout layout) const;

  /// The strides of a dense batch with these extents.
  [[nodiscard]] ImageAxes strides(Layout layout) const;

  bool operator==(const ImageAxes&) const = default;
};

}  // namespace sporkle
