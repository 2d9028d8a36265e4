#include "graph/view.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <ranges>
#include <span>
#include <tuple>

namespace sporkle::model {

Order row_major(std::size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order order_of(Layout layout) {
  return layout == Layout::nhwc ? Order{0, 2, 3, 1} : row_major(4);
}

Order filters_last(const Convolve& convolve, std::size_t rank) {
  if (!convolve.order.empty()) return convolve.order;
  return convolve.is_product ? row_major(rank) : order_of(Layout::nhwc);
}

Dims in_order(const Dims& values, const Order& order) {
  Dims result;
  for (const std::size_t axis : order) result.push_back(values[axis]);
  return result;
}

View View::dense(const Dims& shape, const Order& order, std::size_t storage) {
  View view{storage, 0, shape, Dims(shape.size())};
  Dim stride = 1;
  for (const std::size_t axis : order | std::views::reverse) {
    view.strides[axis] = stride;
    if (shape[axis] != 0) stride = stride * shape[axis];
  }
  return view;
}

View View::dense(const Dims& shape, std::size_t storage) {
  return dense(shape, row_major(shape.size()), storage);
}

Order View::order() const {
  Order order = row_major(shape.size());
  // An axis of one element ties with the one outside it.
  std::ranges::stable_sort(order, std::greater(), [this](std::size_t axis) {
    return std::tuple(std::abs(strides[axis].hint()), shape[axis].hint() > 1, shape[axis] != 1);
  });
  return order;
}

bool View::is_dense_in(const Order& order) const {
  const Dims wanted = dense(shape, order).strides;
  return offset == 0 && std::ranges::all_of(order, [&](std::size_t axis) {
           return shape[axis].most() <= 1 || strides[axis] == wanted[axis];
         });
}

std::optional<linalg::Slice> View::slice_in(const Order& order) const {
  if (is_dense_in(order)) return linalg::Slice();
  const Dim& channels = shape[order.back()];
  Dim pitch = offset + channels;
  for (const std::size_t axis : std::span(order).first(order.size() - 1)) {
    if (shape[axis].most() > 1) pitch = strides[axis];
  }
  if (!are_constant({offset, channels, pitch})) return std::nullopt;
  const linalg::Slice slice{.offset = offset.hint(), .pitch = pitch.hint()};
  const std::int64_t grain = std::gcd(channels.hint(), 8);
  View whole{storage, 0, shape, strides};
  whole.shape[order.back()] = pitch;
  const bool fits = slice.offset >= 0 && slice.offset + channels.hint() <= slice.pitch &&
                    slice.offset % grain == 0 && slice.pitch % grain == 0;
  return fits && whole.is_dense_in(order) ? std::optional(slice) : std::nullopt;
}

bool View::repeats() const {
  return std::ranges::any_of(row_major(shape.size()), [this](std::size_t axis) {
    return shape[axis].most() > 1 && strides[axis] == 0;
  });
}

View View::indexed(const Index& index, const Dims& result) const {
  View view{storage,
            std::inner_product(index.start.begin(), index.start.end(), strides.begin(), offset),
            result,
            {}};
  for (const auto& [source, step] : index.axes)
    view.strides.push_back(step == 0 ? 0 : step * strides[source]);
  return view;
}

View View::broadcast(const Dims& result) const {
  View view{storage, offset, result, Dims(result.size())};
  for (std::size_t axis = 0, to = result.size() - shape.size(); axis < shape.size(); ++axis, ++to)
    view.strides[to] = shape[axis] == 1 && result[to] != 1 ? 0 : strides[axis];
  return view;
}

// From the innermost axis on, each new one takes its elements from a run of evenly spaced ones.
std::optional<View> View::reshaped(const Dims& result) const {
  if (is_dense_in(row_major(shape.size()))) return dense(result, storage);
  View view{storage, offset, result, Dims(result.size())};
  std::size_t next = shape.size();
  Dim run = 1;
  Dim stride = 1;
  // A guard may have made a run equal to a product whose factors do not show in it.
  const auto rest_of = [&](const Dim& elements, std::size_t axis) -> std::optional<Dim> {
    if (const std::optional<Dim> rest = exact_quotient(elements, result[axis])) return rest;
    return axis > 0 && elements == result[axis - 1] * result[axis] ? std::optional(result[axis - 1])
                                                                   : std::nullopt;
  };
  for (std::size_t axis = result.size(); axis-- > 0;) {
    std::optional<Dim> left;
    while (!(left = rest_of(run, axis))) {
      if (next == 0) return std::nullopt;
      if (shape[--next] == 1) continue;
      if (run == 1) stride = strides[next];
      if (strides[next] != stride * run) return std::nullopt;
      run = run * shape[next];
    }
    view.strides[axis] = stride;
    stride = stride * result[axis];
    run = *left;
  }
  return view;
}

std::optional<View> View::through(const Node& view, const Dims& result) const {
  const auto* const index = view.as<Index>();
  return index != nullptr ? indexed(*index, result) : reshaped(result);
}

std::int64_t View::place_of(std::int64_t index) const {
  std::int64_t place = offset.hint();
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis].hint())
    place += index % shape[axis].hint() * strides[axis].hint();
  return place;
}

void join_axes(const std::vector<View*>& views) {
  Dims shape = views.front()->shape;
  std::size_t rank = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim extent = shape[axis];
    if (extent == 1) continue;
    const bool joins = rank > 0 && std::ranges::all_of(views, [&](const View* view) {
                         return view->strides[rank - 1] == view->strides[axis] * extent;
                       });
    if (!joins) shape[rank++] = 1;
    shape[rank - 1] = shape[rank - 1] * extent;
    for (View* const view : views) view->strides[rank - 1] = view->strides[axis];
  }
  shape.resize(rank);
  for (View* const view : views) {
    view->shape = shape;
    view->strides.resize(rank);
  }
}

}  // namespace sporkle::model
