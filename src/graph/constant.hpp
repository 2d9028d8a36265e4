// Values that are known before a model runs: weights, and the arithmetic on shapes.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/element.hpp"
#include "sporkle/array.hpp"

namespace sporkle::model {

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

  /// What `compute` makes of the sources, which it gets loaded. `how` tells it from every other
  /// computation. The result is deferred, unless it is small or would take many steps to make.
  static Constant derived(DType dtype, const Shape& shape, std::string_view how,
                          const std::vector<Constant>& sources,
                          const std::function<Array(const std::vector<Constant>&)>& compute);
  /// For values that may come again, and should then have the same origin.
  static Constant named_by_contents(Array values);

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
  [[nodiscard]] Word word(std::int64_t index) const { return load_word(data(), dtype_, index); }
  [[nodiscard]] double at(std::int64_t index) const { return real_of(word(index), dtype_); }

  [[nodiscard]] Constant reshaped(const Shape& shape) const;
  /// Its identity: the tensor of a file that it is, or how it was derived from such. Constants of
  /// one origin are equal. Only a small one is read for it.
  [[nodiscard]] std::string origin() const;

 private:
  struct Elements;

  [[nodiscard]] const void* data() const;

  DType dtype_;
  Shape shape_;
  std::int64_t size_;
  std::shared_ptr<Elements> elements_;
};

}  // namespace sporkle::model
