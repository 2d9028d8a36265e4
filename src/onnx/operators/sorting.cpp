#include "onnx/operators/sorting.hpp"

#include <algorithm>
#include <bit>

#include "core/elements.hpp"
#include "onnx/operators/indexing.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

// As kernels/sort.f90 numbers them.
std::int64_t key_encoding(DType dtype) {
  constexpr DType kEncoded[] = {DType::int32, DType::float32, DType::int64, DType::uint64,
                                DType::float64};
  return std::ranges::find(kEncoded, dtype) - std::begin(kEncoded);
}

// The first sorts runs of eight, and each later one doubles their length.
std::int64_t sorting_passes(std::int64_t length, std::int64_t /*unused*/, std::int64_t /*unused*/) {
  const auto last = static_cast<std::uint64_t>(std::max<std::int64_t>(length, 1) - 1);
  return 1 + static_cast<std::int64_t>(std::bit_width(last / 8));
}

Dim words_in(const Dim& elements, DType dtype) {
  return elements * static_cast<std::int64_t>(size_of(dtype) / sizeof(std::int32_t));
}

Partition known_partition(Builder& b, const Constant& flags) {
  std::vector<std::int32_t> places;
  std::vector<std::int32_t> others;
  std::vector<std::int32_t> ranks;
  for (std::int32_t index = 0; index < flags.size(); ++index) {
    (flags.at(index) != 0 ? places : others).push_back(index);
    ranks.push_back(static_cast<std::int32_t>(places.size()));
  }
  const Id count = flattened(b, whole_number(b, std::ssize(places)));
  places.insert(places.end(), others.begin(), others.end());
  return {b.constant(Constant::of(places)), b.constant(Constant::of(ranks)), count};
}

}  // namespace

Sorted sort_rows(Builder& b, Id x, const Dim& keep, Direction direction) {
  constexpr std::int64_t kComparisons = 40;  // The most that one thread makes in a pass.
  const bool is_double = b.dtype(x) == DType::float64;
  x = in_whole_words(b, x);
  const Dim encoding = key_encoding(is_double ? DType::float64 : b.dtype(x));
  const Dims shape = b.shape(x);
  const Dim& rows = shape.at(0);
  const Dim& length = shape.at(1);
  const Dim words = words_in(shape.at(2), b.dtype(x));
  require_within_limits({rows, length, words});
  const Dim passes = opaque("sorting passes", {length}, sorting_passes);
  const Value halves{{2, rows, length}, DType::int32};
  const Outputs both =
      b.launch({.kernel = "sort",
                .scalars = {words, length, rows, max(keep, 1), encoding,
                            Dim(direction == Direction::descending ? -1 : 0), passes},
                .passes = passes,
                .trips = (words + 1) * kComparisons},
               {x}, {halves, halves});
  const auto kept = [&](Id id) {
    return b.slice(b.reshape(b.slice(id, 0, 0, 1), {rows, length}), 1, 0, keep);
  };
  return {.keys = kept(both[0]), .order = kept(both[1])};
}

Partition partition_by(Builder& b, Id flags) {
  const Dim length = b.shape(flags).at(0);
  if (is_constant(b, flags) || length == 0) return known_partition(b, b.known(flags));
  const Id ones = b.cast(b.cast(flags, DType::boolean), DType::int32);
  const Id ranks = b.scan(ones, 0);
  const Outputs places =
      b.launch({.kernel = "partition", .scalars = {length}}, {ranks}, {{{length}, DType::int32}});
  return {.places = places.front(), .ranks = ranks, .count = b.slice(ranks, 0, length - 1, 1)};
}

Id first_places(Builder& b, Id places, Id count) {
  return b.slice(places, 0, 0, b.elements(count).front().word);
}

Id replace_rows(Builder& b, Id data, const Sorted& targets, Id updates) {
  const Dims shape = b.shape(data);
  const Dim count = b.shape(updates).at(0);
  if (count == 0 || product_of(shape) == 0) return data;
  const Id wide = in_whole_words(b, data);
  const bool is_short_real = b.dtype(wide) == DType::float32;
  const DType dtype = is_short_real ? DType::float32 : b.dtype(data);
  const Dim words = words_in(shape.at(1), b.dtype(wide));
  require_within_limits({max(shape[0], count), words});
  const Outputs replaced =
      b.launch({.kernel = "scatter", .scalars = {words, count, shape[0]}, .updates = 1},
               {targets.keys, targets.order, in_whole_words(b, b.cast(updates, dtype)), wide},
               {{shape, b.dtype(wide)}});
  return dtype == DType::float64 ? b.bit_cast(replaced[0], dtype) : b.cast(replaced[0], dtype);
}

}  // namespace sporkle::model
