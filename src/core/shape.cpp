#include "core/shape.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace sporkle {

std::int64_t element_count(const Shape& shape, std::string_view what) {
  if (shape.size() > kMaxRank) {
    fail("{} may have at most {} axes; got {}", what, kMaxRank, shape.size());
  }
  // Zeros are skipped, so that the strides of an empty array cannot overflow either.
  std::int64_t product = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail("{} cannot have a negative extent; got {}", what, format_shape(shape));
    if (extent > kMaxElements / product) {
      fail("{} may have at most 2^48 elements; got {}", what, format_shape(shape));
    }
    product *= std::max<std::int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : product;
}

std::size_t byte_count(const Shape& shape, DType dtype) {
  return static_cast<std::size_t>(element_count(shape)) * size_of(dtype);
}

void require_room(const void* destination, std::size_t bytes, const Shape& shape, DType dtype) {
  const std::size_t given = destination == nullptr ? 0 : bytes;
  if (const std::size_t needed = byte_count(shape, dtype); given != needed) {
    fail("a {} result of shape {} needs {} bytes; got {}", to_string(dtype), format_shape(shape),
         needed, given);
  }
}

Strides dense_strides(const Shape& shape) {
  element_count(shape);
  Strides strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

std::string format_shape(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

ImageAxes ImageAxes::from(const Shape& values, Layout layout) {
  ensure(values.size() == 3 || values.size() == 4, "an image has three or four axes");
  const std::int64_t batch = values.size() == 4 ? values.front() : 1;
  const auto image = values.end() - 3;
  if (layout == Layout::nchw) return {batch, image[0], image[1], image[2]};
  return {batch, image[2], image[0], image[1]};
}

Shape ImageAxes::in_order(Layout layout) const {
  if (layout == Layout::nchw) return {batch, channels, height, width};
  return {batch, height, width, channels};
}

ImageAxes ImageAxes::strides(Layout layout) const {
  const std::int64_t image = channels * height * width;
  if (layout == Layout::nchw) return {image, height * width, width, 1};
  return {image, 1, width * channels, channels};
}

}  // namespace sporkle
