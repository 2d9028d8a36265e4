#include "onnx/operators/sorting.hpp"

#include <algorithm>
#include <bit>

#include "core/elements.hpp"
#include "onnx/operators/indexing.hpp"

namespace sporkle::model {
namespace {

// As kernels/sort.f90 numbers them.
std::int64_t key_encoding(DType dtype) {
  constexpr DType kEncoded[] = {DType::int32, DType::float32, DType::int64, DType::uint64};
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

}  // namespace

Sorted sort_rows(Builder& b, Id x, const Dim& keep, Direction direction) {
  constexpr std::int64_t kComparisons = 40;  // The most that one thread makes in a pass.
  x = in_whole_words(b, x);
  const Dims shape = b.shape(x);
  const Dim& rows = shape.at(0);
  const Dim& length = shape.at(1);
  const Dim words = words_in(shape.at(2), b.dtype(x));
  require_within_limits({rows, length, words});
  const Dim passes = opaque("sorting passes", {length}, sorting_passes);
  const Value halves{{2, rows, length}, DType::int32};
  const Outputs both =
      b.launch({.kernel = "sort",
                .scalars = {words, length, rows, max(keep, 1), Dim(key_encoding(b.dtype(x))),
                            Dim(direction == Direction::descending ? -1 : 0), passes},
                .passes = passes,
                .trips = (words + 1) * kComparisons},
               {x}, {halves, halves});
  const auto kept = [&](Id id) {
    return b.slice(b.reshape(b.slice(id, 0, 0, 1), {rows, length}), 1, 0, keep);
  };
  return {.keys = kept(both[0]), .order = kept(both[1])};
}

Id replace_rows(Builder& b, Id data, const Sorted& targets, Id updates) {
  const Dims shape = b.shape(data);
  const Dim count = b.shape(updates).at(0);
  if (count == 0 || product_of(shape) == 0) return data;
  const Id wide = in_whole_words(b, data);
  const Dim words = words_in(shape.at(1), b.dtype(wide));
  require_within_limits({max(shape[0], count), words});
  const Outputs replaced =
      b.launch({.kernel = "scatter", .scalars = {words, count, shape[0]}, .updates = 1},
               {targets.keys, targets.order, b.cast(updates, b.dtype(wide)), wide},
               {{shape, b.dtype(wide)}});
  return is_float(b.dtype(data)) ? replaced.front() : b.cast(replaced.front(), b.dtype(data));
}

}  // namespace sporkle::model
