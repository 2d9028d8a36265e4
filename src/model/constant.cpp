#include "model/constant.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "device/disk_cache.hpp"

namespace sporkle::model {

Constant::Constant(Array values) : Constant(std::make_shared<const Array>(std::move(values))) {}

Constant::Constant(const std::shared_ptr<const Array>& values) : Constant(values->view(), values) {}

Constant::Constant(ArrayView values, std::shared_ptr<const void> owner)
    : view_(std::move(values)), owner_(std::move(owner)) {}

Number Constant::at(std::int64_t index) const {
  if (dtype() == DType::boolean)
    return static_cast<const std::uint8_t*>(view_.data())[index] != 0 ? 1 : 0;
  return visit_dtype(dtype(), [&]<class T>(T) {
    return static_cast<Number>(static_cast<const T*>(view_.data())[index]);
  });
}

Constant Constant::reshaped(const Shape& shape) const {
  return {ArrayView(view_.data(), dtype(), shape), owner_};
}

std::string Constant::digest() const {
  const std::string_view bytes(static_cast<const char*>(view_.data()),
                               byte_count(shape(), dtype()));
  return fmt::format("{} {} {}", to_string(dtype()), format_shape(shape()), hal::digest(bytes));
}

void store_number(Array& array, std::int64_t index, Number value) {
  if (array.dtype() == DType::boolean) value = value != 0 ? 1 : 0;
  visit_dtype(array.dtype(), [&]<class T>(T) {
    T& element = static_cast<T*>(array.data())[index];
    if constexpr (std::is_integral_v<T>) {
      const Number bounded =
          std::isnan(value) ? 0 : std::clamp<Number>(value, INT64_MIN, UINT64_MAX);
      element = bounded < 0 ? static_cast<T>(static_cast<std::int64_t>(bounded))
                            : static_cast<T>(static_cast<std::uint64_t>(bounded));
    } else {
      element = static_cast<T>(value);
    }
  });
}

Array converted(const ArrayView& values, DType dtype) {
  if (is_float(dtype)) return {values, dtype};
  const Constant dense{Array(values)};
  Array result(values.shape(), dtype);
  for (std::int64_t index = 0; index < result.size(); ++index)
    store_number(result, index, dense.at(index));
  return result;
}

}  // namespace sporkle::model
