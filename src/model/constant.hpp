// Values that are known before a model runs: weights, and the arithmetic on shapes.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sporkle/array.hpp"

namespace sporkle::model {

/// Holds every value of every dtype exactly.
using Number = long double;

constexpr float kLargestHalf = 65504;

/// Dense, aligned and unchanging. Copies share the elements.
class Constant {
 public:
  explicit Constant(Array values);
  Constant(ArrayView values, std::shared_ptr<const void> owner);

  /// A list.
  template <class T>
  static Constant of(const std::vector<T>& values) {
    return Constant(Array(ArrayView(values, {std::ssize(values)})));
  }

  [[nodiscard]] const ArrayView& view() const { return view_; }
  [[nodiscard]] const Shape& shape() const { return view_.shape(); }
  [[nodiscard]] DType dtype() const { return view_.dtype(); }
  [[nodiscard]] std::int64_t size() const { return view_.size(); }
  /// It is float32.
  [[nodiscard]] std::span<const float> floats() const {
    return {static_cast<const float*>(view_.data()), static_cast<std::size_t>(size())};
  }
  [[nodiscard]] Number at(std::int64_t index) const;

  [[nodiscard]] Constant reshaped(const Shape& shape) const;
  /// The same for equal constants.
  [[nodiscard]] std::string digest() const;

 private:
  explicit Constant(const std::shared_ptr<const Array>& values);

  ArrayView view_;
  std::shared_ptr<const void> owner_;
};

/// As ONNX's Cast does: integers wrap.
void store_number(Array& array, std::int64_t index, Number value);
Array converted(const ArrayView& values, DType dtype);

}  // namespace sporkle::model
