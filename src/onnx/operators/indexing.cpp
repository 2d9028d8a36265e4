#include "onnx/operators/indexing.hpp"

#include <algorithm>
#include <numeric>

#include "core/elements.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

// An int32 tensor, which is a constant if the sizes are. `source_of` gets those.
Id table_of(Builder& b, const Dim& length, Dims sizes, const SourceOf& source_of) {
  sizes.push_back(length);
  const auto make = [source_of](const Shape& values) {
    std::vector<Array> parts;
    Array& table = parts.emplace_back(Shape{values.back()}, DType::int32);
    for (std::int64_t index = 0; std::int32_t& source : table.values<std::int32_t>())
      source = static_cast<std::int32_t>(source_of(values, index++));
    return parts;
  };
  return b.tabulate({{{length}, DType::int32}}, sizes, make).front();
}

void require_integer_indices(const Builder& b, Id indices) {
  if (is_float(b.dtype(indices))) fail("its indices must be integers; got reals");
}

Dims known_places(const Builder& b, Id indices, const Dim& length) {
  Dims places;
  for (const auto& [index, dtype] : b.elements(indices)) {
    const bool is_from_end = guard_less(index, 0);
    if (is_from_end ? guard_less(index + length, 0) : !guard_less(index, length))
      fail("an axis of {} has no index {}", length.hint(), index.hint());
    places.push_back(is_from_end ? index + length : index);
  }
  return places;
}

std::int64_t listed_source(const Shape& sources, std::int64_t result) {
  return sources[static_cast<std::size_t>(result)];
}

}  // namespace

Axes listed_axes(const Call& call, std::size_t input, std::size_t count, std::size_t rank) {
  Shape first(count);
  std::iota(first.begin(), first.end(), 0);
  return axes_of(call.integers("axes", input).value_or(first), rank);
}

Id counting(Builder& b, const Dim& length, std::size_t axis, std::size_t rank) {
  constexpr std::int64_t kLongestConstant = 4096;
  if (!length.is_constant() || length.hint() > kLongestConstant) return b.iota(length, axis, rank);
  Dims shape(rank, 1);
  shape.at(axis) = length;
  const auto itself = [](const Shape& /*sizes*/, std::int64_t index) { return index; };
  return b.reshape(table_of(b, length, {}, itself), shape);
}

Id flattened(Builder& b, Id x) {
  return b.reshape(x, {product_of(b.shape(x))});
}

Dim extent_of(const Dims& shape, std::size_t first, std::size_t end) {
  Dim product = 1;
  while (first < end) product = product * shape.at(first++);
  return product;
}

Id move_axis(Builder& b, Id x, std::size_t from, std::size_t to) {
  Axes order = axes_from(0, b.rank(x));
  std::erase(order, from);
  order.insert(order.begin() + static_cast<std::ptrdiff_t>(to), from);
  return b.transpose(x, order);
}

Id in_whole_words(Builder& b, Id x) {
  const DType dtype = b.dtype(x);
  if (dtype == DType::float64) return b.bit_cast(x, DType::int64);
  if (is_float(dtype)) return b.cast(x, DType::float32);
  if (dtype == DType::uint32) return b.cast(x, DType::int64);
  return size_of(dtype) < sizeof(std::int32_t) ? b.cast(x, DType::int32) : x;
}

Id as_reals(Builder& b, Id x) {
  return is_float(b.dtype(x)) ? x : b.cast(x, DType::float32);
}

bool is_constant(const Builder& b, Id x) {
  const auto is_number = [](const Element& element) { return element.word.is_constant(); };
  return b.is_known(x) && (product_of(b.shape(x)).hint() > Value::kMostSizes ||
                           std::ranges::all_of(b.elements(x), is_number));
}

Id pick(Builder& b, Id x, std::size_t axis, Id indices) {
  constexpr std::int64_t kLongestTable = 1 << 20;
  require_integer_indices(b, indices);
  const std::int64_t count = product_of(b.shape(indices)).hint();
  if (!b.is_known(indices) || (count > kLongestTable && !b.is_known(x)))
    return b.gather(x, axis, indices);
  Dims shape = b.shape(x);
  const Dims places = known_places(b, indices, shape[axis]);
  const bool folds = b.is_known(x) && are_constant(places);
  if (count > 1 && !folds && !is_storage(b.dtype(x))) return b.gather(x, axis, indices);
  const Id picked = count == 1 ? b.slice(x, axis, places[0], 1)
                               : b.rearrange(x, {axis}, count, places, listed_source);
  const Dims arrangement = b.shape(indices);
  shape.insert(shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis)), arrangement.begin(),
               arrangement.end());
  return b.reshape(picked, shape);
}

Id places_in(Builder& b, Id indices, const Dim& length) {
  require_integer_indices(b, indices);
  if (!b.is_known(indices)) return b.gather(counting(b, length), 0, indices);
  const Dims places = known_places(b, indices, length);
  return b.reshape(table_of(b, std::ssize(places), places, listed_source), b.shape(indices));
}

Id offsets_of(Builder& b, const Dims& shape, const std::vector<Id>& coordinates) {
  std::vector<Id> terms;
  for (const Id coordinate : coordinates) {
    const Dim stride = extent_of(shape, terms.size() + 1, coordinates.size());
    terms.push_back(stride == 1 ? coordinate
                                : b.map("multiply", {coordinate, whole_number(b, stride)}));
  }
  if (terms.empty()) return whole_number(b, 0);
  // With the largest first, the sums are one chain, and none is folded into a large constant.
  std::ranges::stable_sort(terms, std::greater(),
                           [&](Id term) { return product_of(b.shape(term)).hint(); });
  Id sum = terms.front();
  for (const Id term : std::span(terms).subspan(1)) sum = b.map("add", {sum, term});
  return sum;
}

Id coordinates_of(Builder& b, const Dims& shape, Id offsets) {
  const Dims row{1, b.shape(offsets).at(0)};
  if (shape.empty()) return b.expand(b.integers({0}, {}), {0, row[1]});
  std::vector<Id> rows(shape.size());
  Id rest = b.reshape(offsets, row);
  for (std::size_t axis = shape.size() - 1; axis > 0; --axis) {
    const Id extent = whole_number(b, shape[axis]);
    const Id whole = b.map("divide", {rest, extent});
    rows[axis] = b.map("subtract", {rest, b.map("multiply", {whole, extent})});
    rest = whole;
  }
  rows[0] = rest;
  return b.cast(b.concat(rows, 0), DType::int64);
}

Id element_offsets(Builder& b, const Dims& shape, std::size_t axis, Id indices) {
  Dims arrangement = b.shape(indices);
  for (std::size_t own = 0; own < shape.size(); ++own) {
    if (arrangement.size() != shape.size() ||
        (own != axis && guard_less(shape[own], arrangement[own])))
      fail("indices of {} do not suit {}", format_dims(arrangement), format_dims(shape));
  }
  Id distinct = indices;
  for (std::size_t last = shape.size() - 1;
       last > axis && arrangement[last] == shape[last] && b.repeats_along(indices, last); --last) {
    arrangement.pop_back();
    distinct = b.reshape(b.slice(distinct, last, 0, 1), arrangement);
  }
  std::vector<Id> coordinates;
  coordinates.reserve(arrangement.size());
  for (std::size_t own = 0; own < arrangement.size(); ++own) {
    coordinates.push_back(own == axis ? places_in(b, distinct, shape[own])
                                      : counting(b, arrangement[own], own, arrangement.size()));
  }
  return offsets_of(b, shape, coordinates);
}

Id slice_offsets(Builder& b, const Dims& shape, Id indices, std::size_t batch_axes) {
  Dims arrangement = b.shape(indices);
  const std::int64_t depth = guard_value(arrangement.back());
  arrangement.pop_back();
  std::vector<Id> coordinates;
  coordinates.reserve(shape.size());
  for (std::size_t axis = 0; axis < batch_axes; ++axis)
    coordinates.push_back(counting(b, shape[axis], axis, arrangement.size()));
  for (std::int64_t part = 0; part < depth; ++part) {
    const Id column = b.reshape(b.slice(indices, arrangement.size(), part, 1), arrangement);
    coordinates.push_back(places_in(b, column, shape[coordinates.size()]));
  }
  return b.expand(offsets_of(b, shape, coordinates), arrangement);
}

Id rearranged(Builder& b, Id x, Resample how, std::optional<Id> fill, const Dim& length,
              const Dims& sizes, const SourceOf& source_of) {
  if (is_storage(b.dtype(x)) && (!fill || b.scalar_in(*fill))) {
    if (fill) how.fill = b.elements(*fill).front();
    return b.rearrange(x, how, length, sizes, source_of);
  }
  if (fill) {
    Dims edge = b.shape(x);
    edge[how.axis] = 1;
    x = b.concat({x, b.expand(b.cast(*fill, b.dtype(x)), edge)}, how.axis);
  }
  return pick(b, x, how.axis, table_of(b, length, sizes, source_of));
}

}  // namespace sporkle::model
