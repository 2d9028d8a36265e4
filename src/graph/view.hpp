// Where a tensor's elements lie in a buffer. As in NumPy, transposing, slicing, broadcasting and
// most reshaping only make another view.
#pragma once

#include <optional>

#include "graph/graph.hpp"

namespace sporkle::model {

/// Axes from the outermost in memory to the innermost.
using Order = Axes;

Order row_major(std::size_t rank);

/// `values`, which are by axis, in that order.
Shape in_order(const Shape& values, const Order& order);

struct View {
  static View dense(const Shape& shape, const Order& order, std::size_t storage = 0);
  static View dense(const Shape& shape, std::size_t storage = 0);

  [[nodiscard]] Order order() const;
  /// Whether it lies as `dense` would have it.
  [[nodiscard]] bool is_dense_in(const Order& order) const;
  [[nodiscard]] bool repeats() const;

  [[nodiscard]] View indexed(const Index& index, const Shape& result) const;
  [[nodiscard]] View broadcast(const Shape& result) const;
  /// Empty if the elements would have to move.
  [[nodiscard]] std::optional<View> reshaped(const Shape& result) const;

  /// Of the element that is so many from the first in row-major order.
  [[nodiscard]] std::int64_t place_of(std::int64_t index) const;

  std::size_t storage = 0;
  std::int64_t offset = 0;
  Shape shape;
  Strides strides;
};

}  // namespace sporkle::model
