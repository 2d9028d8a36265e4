// Values that are known before a model runs: weights, and the arithmetic on shapes.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sporkle/array.hpp"

namespace sporkle::model {

/// Holds every value of every dtype exactly.
using Number = long double;

constexpr float kLargestHalf = 65504;

/// Dense, aligned and unchanging. Copies share the elements. Thread-safe.
///
/// A deferred constant has no elements in memory until somebody reads it. view(), floats() and at()
/// make them and keep them for good, so weights are read through loaded().
class Constant {
 public:
  explicit Constant(Array values);
  /// A deferred one. `make` may be called often and on any thread, and always gives the same
  /// values.
  Constant(DType dtype, Shape shape, std::function<Array()> make);

  /// A list.
  template <class T>
  static Constant of(const std::vector<T>& values) {
    return Constant(Array(ArrayView(values, {std::ssize(values)})));
  }

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] std::int64_t size() const { return size_; }

  /// An equal constant that is in memory. If this one is not, it stays so.
  [[nodiscard]] Constant loaded() const;

  [[nodiscard]] ArrayView view() const { return {data(), dtype_, shape_}; }
  /// It is float32.
  [[nodiscard]] std::span<const float> floats() const {
    return {static_cast<const float*>(data()), static_cast<std::size_t>(size())};
  }
  [[nodiscard]] Number at(std::int64_t index) const;

  [[nodiscard]] Constant reshaped(const Shape& shape) const;
  /// The same for equal constants.
  [[nodiscard]] std::string digest() const;

 private:
  struct Elements;

  [[nodiscard]] const void* data() const;

  DType dtype_;
  Shape shape_;
  std::int64_t size_;
  std::shared_ptr<Elements> elements_;
};

/// As ONNX's Cast does: integers wrap.
void store_number(Array& array, std::int64_t index, Number value);
Array converted(const ArrayView& values, DType dtype);

}  // namespace sporkle::model
