#include "onnx/operators/depth.hpp"

#include <algorithm>

#include "onnx/operators/indexing.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

Id padded_in_depth(Builder& b, Id x, const Window& depth) {
  const Dim length = ((depth.output - 1) * depth.stride) + depth.reach();
  if (depth.pad_before == 0 && !guard_less(depth.input, length)) return x;
  return rearranged(b, x, {2}, b.scalar(0), length, {depth.pad_before, depth.input},
                    [](const Shape& sizes, std::int64_t result) {
                      const std::int64_t source = result - sizes[0];
                      return source >= 0 && source < sizes[1] ? source : -1;
                    });
}

}  // namespace

Id depth_as_batch(Builder& b, Id x) {
  return join_with_next(b, move_axis(b, x, 2, 1), 0);
}

Id depth_from_batch(Builder& b, Id planes, const Dim& batch, const Dim& depth) {
  return move_axis(b, split_axis(b, planes, 0, batch, depth), 1, 2);
}

void require_shallow(const Window& depth) {
  constexpr std::int64_t kMostTaps = 1024;
  if (depth.kernel > kMostTaps)
    fail("its kernel may be at most {} along any but the last two axes; got {}", kMostTaps,
         depth.kernel);
}

Id sum_over_depth(Builder& b, Id x, const Window& depth, std::int64_t groups,
                  const ConvolvePlanes& convolve) {
  require_shallow(depth);
  const Dims shape = b.shape(x);
  const Id by_depth = move_axis(b, padded_in_depth(b, x, depth), 2, 1);
  const Id grouped = split_axis(b, by_depth, 2, groups, guard_value(shape[1]) / groups);
  const std::int64_t at_once = 3 * depth.stride;
  Id sum = 0;
  for (std::int64_t first = 0; first < depth.kernel; first += at_once) {
    std::vector<Id> taps;
    for (std::int64_t tap = first; tap < std::min(first + at_once, depth.kernel); ++tap)
      taps.push_back(b.slice(grouped, 1, tap * depth.dilation, depth.output, depth.stride));
    Id planes = join_with_next(b, join_with_next(b, b.concat(taps, 3), 2), 0);
    // Partial sums are not rounded to float16.
    if (depth.kernel > at_once && b.dtype(planes) == DType::float16)
      planes = b.cast(planes, DType::float32);
    const Id part = convolve(planes, first, std::ssize(taps));
    sum = first == 0 ? part : b.map("add", {sum, part});
  }
  return depth_from_batch(b, sum, shape[0], depth.output);
}

Id taps_as_channels(Builder& b, Id weights, std::size_t axis) {
  return join_with_next(b, move_axis(b, weights, axis, 1), 1);
}

}  // namespace sporkle::model
