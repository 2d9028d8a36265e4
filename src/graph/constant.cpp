#include "graph/constant.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>
#include <optional>
#include <utility>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "device/disk_cache.hpp"

namespace sporkle::model {

struct Constant::Elements {
  std::function<Array()> make;
  std::mutex mutex;
  std::optional<Array> kept;
  std::atomic<bool> is_kept = false;
};

Constant::Constant(Array values) : Constant(values.dtype(), values.shape(), nullptr) {
  elements_->kept = std::move(values);
  elements_->is_kept = true;
}

Constant::Constant(DType dtype, Shape shape, std::function<Array()> make)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      elements_(std::make_shared<Elements>()) {
  elements_->make = std::move(make);
}

Constant Constant::loaded() const {
  return elements_->is_kept ? *this : Constant(elements_->make()).reshaped(shape_);
}

const void* Constant::data() const {
  if (!elements_->is_kept) {
    const std::scoped_lock lock(elements_->mutex);
    if (!elements_->kept) elements_->kept = elements_->make();
    elements_->is_kept = true;
  }
  return elements_->kept->data();
}

Number Constant::at(std::int64_t index) const {
  if (dtype() == DType::boolean)
    return static_cast<const std::uint8_t*>(data())[index] != 0 ? 1 : 0;
  return visit_dtype(dtype(), [&]<class T>(T) {
    return static_cast<Number>(static_cast<const T*>(data())[index]);
  });
}

Constant Constant::reshaped(const Shape& shape) const {
  Constant result = *this;
  result.shape_ = shape;
  result.size_ = element_count(shape);
  return result;
}

std::string Constant::digest() const {
  const std::string_view bytes(static_cast<const char*>(data()), byte_count(shape(), dtype()));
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
