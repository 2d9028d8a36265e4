#include "graph/view.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <ranges>

namespace sporkle::model {

Order row_major(std::size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Shape in_order(const Shape& values, const Order& order) {
  Shape result;
  for (const std::size_t axis : order) result.push_back(values[axis]);
  return result;
}

View View::dense(const Shape& shape, const Order& order, std::size_t storage) {
  View view{storage, 0, shape, Strides(shape.size())};
  std::int64_t stride = 1;
  for (const std::size_t axis : order | std::views::reverse) {
    view.strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return view;
}

View View::dense(const Shape& shape, std::size_t storage) {
  return dense(shape, row_major(shape.size()), storage);
}

Order View::order() const {
  Order order = row_major(shape.size());
  // An axis of one element ties with the one outside it.
  std::ranges::stable_sort(order, std::greater(), [this](std::size_t axis) {
    return std::pair(std::abs(strides[axis]), shape[axis] > 1);
  });
  return order;
}

bool View::is_dense_in(const Order& order) const {
  const Strides wanted = dense(shape, order).strides;
  return offset == 0 && std::ranges::all_of(order, [&](std::size_t axis) {
           return shape[axis] <= 1 || strides[axis] == wanted[axis];
         });
}

bool View::repeats() const {
  return std::ranges::any_of(row_major(shape.size()), [this](std::size_t axis) {
    return shape[axis] > 1 && strides[axis] == 0;
  });
}

View View::indexed(const Index& index, const Shape& result) const {
  View view{storage,
            std::inner_product(index.start.begin(), index.start.end(), strides.begin(), offset),
            result,
            {}};
  for (const auto& [source, step] : index.axes)
    view.strides.push_back(step == 0 ? 0 : step * strides[source]);
  return view;
}

View View::broadcast(const Shape& result) const {
  View view{storage, offset, result, Strides(result.size())};
  for (std::size_t axis = 0, to = result.size() - shape.size(); axis < shape.size(); ++axis, ++to)
    view.strides[to] = shape[axis] == result[to] ? strides[axis] : 0;
  return view;
}

// From the innermost axis on, each new one takes its elements from a run of evenly spaced ones.
std::optional<View> View::reshaped(const Shape& result) const {
  View view{storage, offset, result, Strides(result.size())};
  std::size_t next = shape.size();
  std::int64_t run = 1;
  std::int64_t stride = 1;
  for (std::size_t axis = result.size(); axis-- > 0;) {
    while (run % result[axis] != 0) {
      if (shape[--next] == 1) continue;
      if (run == 1) stride = strides[next];
      if (strides[next] != stride * run) return std::nullopt;
      run *= shape[next];
    }
    view.strides[axis] = stride;
    stride *= result[axis];
    run /= result[axis];
  }
  return view;
}

std::int64_t View::place_of(std::int64_t index) const {
  std::int64_t place = offset;
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    place += index % shape[axis] * strides[axis];
  return place;
}

}  // namespace sporkle::model
