// The part of Builder that moves elements: views, joins, resampling and gathering.
#include <algorithm>
#include <utility>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "core/shape.hpp"
#include "graph/builder.hpp"
#include "graph/view.hpp"

namespace sporkle::model {
namespace {

constexpr std::int64_t kMostTableEntries = std::int64_t{1} << 24;

Index whole_index(const Axes& order) {
  Index index;
  for (const std::size_t axis : order) index.axes.push_back({axis, 1});
  return index;
}

}  // namespace

Id Builder::reshape(Id x, const Dims& shape) {
  element_count(hints_of(shape), "the new shape");
  if (!guard_equal(product_of(shape), product_of(this->shape(x))))
    fail("{} cannot be reshaped to {}", format_dims(this->shape(x)), format_dims(shape));
  return shape == this->shape(x) ? x : emit(Reshape{}, {x}, shape, dtype(x));
}

Id Builder::transpose(Id x, const Axes& order) {
  if (order.size() != rank(x))
    fail("{} axes cannot be the order of {}", order.size(), format_dims(shape(x)));
  if (std::ranges::is_sorted(order)) return x;
  return emit(whole_index(order), {x}, in_order(shape(x), order), dtype(x));
}

Id Builder::expand(Id x, const Dims& shape) {
  const Dims own = this->shape(x);
  if (!guard_equal(broadcast_shapes(own, shape), shape))
    fail("{} cannot be broadcast to {}", format_dims(own), format_dims(shape));
  if (own == shape) return x;
  Index index{std::vector<Index::Axis>(shape.size() - own.size())};
  for (std::size_t axis = 0; axis < own.size(); ++axis)
    index.axes.push_back({axis, own[axis] == 1 && shape[index.axes.size()] != 1 ? 0 : 1});
  return emit(std::move(index), {x}, shape, dtype(x));
}

Id Builder::slice(Id x, std::size_t axis, const Dim& start, const Dim& count, std::int64_t step) {
  Dims result = shape(x);
  if (std::exchange(result[axis], count) == count && step == 1) return x;
  Index index = whole_index(row_major(result.size()));
  index.axes[axis].step = std::abs(step) == 1 || guard_less(1, count) ? step : 1;
  index.start.resize(result.size());
  index.start[axis] = start;
  return emit(std::move(index), {x}, result, dtype(x));
}

Id Builder::frames(Id x, std::size_t axis, const Dim& length, std::int64_t step) {
  Dims result = shape(x);
  if (guard_less(result[axis], length))
    fail("a frame of {} is longer than the signal of {}", length.hint(), result[axis].hint());
  const auto place = static_cast<std::ptrdiff_t>(axis);
  result.insert(result.begin() + place, ((result[axis] - length) / step) + 1);
  result[axis + 1] = length;
  Index index = whole_index(row_major(rank(x)));
  index.axes.insert(index.axes.begin() + place, {axis, step});
  return emit(std::move(index), {x}, result, dtype(x));
}

Id Builder::concat(const std::vector<Id>& parts, std::size_t axis) {
  Dims result = shape(parts.front());
  Dim length = 0;
  std::vector<Id> kept;
  for (const Id part : parts) {
    Dims own = shape(part);
    if (own.size() == result.size()) length = length + std::exchange(own[axis], result[axis]);
    if (!guard_equal(own, result)) {
      fail("{} and {} cannot be joined along the axis {}", format_dims(result),
           format_dims(shape(part)), axis);
    }
    if (product_of(shape(part)) != 0) kept.push_back(part);
  }
  result[axis] = length;
  if (kept.size() == 1) return kept.front();
  // In a dense network, each joins what the one before it did, and one part more.
  std::vector<Id> inputs = kept;
  const auto before =
      kept.empty() ? joined_.end() : joined_.find({axis, {kept.begin(), kept.end() - 1}});
  if (before != joined_.end()) inputs = {before->second, kept.back()};
  const Id whole = emit(Concat{axis}, inputs, result, leading_dtype(parts));
  if (!is_known(whole)) joined_.emplace(std::pair(axis, kept), whole);
  return whole;
}

Id Builder::resample(Id x, const Resample& how, const Dim& length, std::int64_t taps,
                     const Dims& sizes, const std::function<FillTaps(const Shape&)>& filler_for) {
  if (taps > kMostTableEntries || !guard_within(length, 0, kMostTableEntries / taps))
    fail("{} results of {} taps each are too many along one axis", length.hint(), taps);
  Dims result = shape(x);
  Dims all = sizes;
  all.insert(all.end(), {std::exchange(result[how.axis], length), length});
  require_within_limits(result);  // Before the tables, which take long to fill.
  const auto make = [filler_for, taps](const Shape& values) {
    const std::int64_t source_length = values.end()[-2];
    const FillTaps fill = filler_for(values);
    std::vector<Array> tables;
    for (const DType dtype : {DType::int32, DType::float32})
      tables.emplace_back(Shape{values.back(), taps}, dtype);
    const auto sources = tables[0].values<std::int32_t>();
    const auto weights = tables[1].values<float>();
    std::size_t filled = 0;
    std::vector<Tap> row(static_cast<std::size_t>(taps));
    for (std::int64_t index = 0; index < values.back(); ++index) {
      fill(index, row);
      for (const auto& [source, weight] : row) {
        ensure(source < source_length, "a table stays inside its axis");
        sources[filled] = static_cast<std::int32_t>(source);
        weights[filled++] = static_cast<float>(weight);
      }
    }
    return tables;
  };
  const std::vector<Id> tables =
      tabulate({{{length, taps}, DType::int32}, {{length, taps}, DType::float32}}, all, make);
  return emit(how, {x, tables[0], tables[1]}, result, dtype(x));
}

Id Builder::rearrange(Id x, Resample how, const Dim& length, const Dims& sizes,
                      const std::function<std::int64_t(const Shape&, std::int64_t)>& source_of) {
  how.only_gathers = true;
  return resample(x, how, length, 1, sizes, [source_of](const Shape& values) {
    return [source_of, values](std::int64_t result, std::span<Tap> taps) {
      taps[0] = {source_of(values, result), 1};
    };
  });
}

std::vector<Id> Builder::parts_of_large(Id x, std::size_t axis) {
  // Vulkan promises buffers of 128 MiB, and packing pads the weights.
  constexpr std::size_t kMostBytes = 112 * kMiB;
  if (!graph_.values[x].constant) return {};
  const Shape extents = hints_of(shape(x));
  const auto count = static_cast<std::int64_t>(ceil_div(byte_count(extents, dtype(x)), kMostBytes));
  if (count < 2 || extents[axis] < 2) return {};
  const std::int64_t length = ceil_div(extents[axis], count);
  std::vector<Id> parts;
  for (std::int64_t first = 0; first < extents[axis]; first += length)
    parts.push_back(slice(x, axis, first, std::min(length, extents[axis] - first)));
  return parts;
}

Id Builder::gather(Id x, std::size_t axis, Id indices) {
  if (dtype(indices) != DType::int32) indices = cast(indices, DType::int64);
  Dims result = shape(x);
  const Dims arrangement = shape(indices);
  if (result[axis] == 0 && product_of(arrangement) != 0) fail("an empty axis has no index");
  result.insert(result.erase(result.begin() + static_cast<std::ptrdiff_t>(axis)),
                arrangement.begin(), arrangement.end());
  // A large table is split across its rows, so that every part checks the same indices.
  const std::size_t across = axis + 1 == rank(x) ? 0 : rank(x) - 1;
  std::vector<Id> parts =
      across != axis && !is_known(indices) ? parts_of_large(x, across) : std::vector<Id>();
  if (parts.empty()) return emit(Gather{axis}, {x, indices}, result, dtype(x));
  for (Id& part : parts) part = gather(part, axis, indices);
  return concat(parts, across == 0 ? 0 : result.size() - 1);
}

}  // namespace sporkle::model
