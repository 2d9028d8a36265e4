// Where a tensor's elements lie in a buffer. As in NumPy, transposing, slicing, broadcasting and
// most reshaping only make another view.
#pragma once

#include <optional>

#include "graph/graph.hpp"

namespace sporkle::model {

/// Axes from the outermost in memory to the innermost.
using Order = Axes;

Order row_major(std::size_t rank);
/// Of an image's four axes.
Order order_of(Layout layout);
/// Of a convolution's result of that rank, when its filters are innermost.
Order filters_last(const Convolve& convolve, std::size_t rank);

/// `values`, which are by axis, in that order.
Dims in_order(const Dims& values, const Order& order);

/// A tensor in a storage. What its functions affirm holds at every size.
struct View {
  static View dense(const Dims& shape, const Order& order, std::size_t storage = 0);
  static View dense(const Dims& shape, std::size_t storage = 0);

  [[nodiscard]] Order order() const;
  /// Whether it lies as `dense` would have it.
  [[nodiscard]] bool is_dense_in(const Order& order) const;
  /// Empty unless it would be dense in that order but for gaps after each run of the innermost
  /// axis, which keep the alignment that a slice needs.
  [[nodiscard]] std::optional<linalg::Slice> slice_in(const Order& order) const;
  [[nodiscard]] bool repeats() const;

  [[nodiscard]] View indexed(const Index& index, const Dims& result) const;
  [[nodiscard]] View broadcast(const Dims& result) const;
  /// Empty if the elements might have to move.
  [[nodiscard]] std::optional<View> reshaped(const Dims& result) const;
  /// What an Index or a Reshape makes of it. Empty as for `reshaped`.
  [[nodiscard]] std::optional<View> through(const Node& view, const Dims& result) const;

  /// Of the element that is so many from the first in row-major order. The view must be constant.
  [[nodiscard]] std::int64_t place_of(std::int64_t index) const;

  std::size_t storage = 0;
  Dim offset;
  Dims shape;
  Dims strides;
};

/// For views of one shape: drops the axes of one element, and joins those that all walk as one.
void join_axes(const std::vector<View*>& views);

}  // namespace sporkle::model
