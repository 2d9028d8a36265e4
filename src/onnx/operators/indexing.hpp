// What the operators that move elements by index share. They compute int32 offsets in the graph,
// and leave it to a gather to check those and to move elements of any dtype.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "onnx/operators/operator.hpp"

namespace sporkle::model {

/// The axes of an operator that may list them, or else means the first `count`.
Axes listed_axes(const Call& call, std::size_t input, std::size_t count, std::size_t rank);

/// As Builder::iota, but a constant if it is short.
Id counting(Builder& b, const Dim& length, std::size_t axis = 0, std::size_t rank = 1);
/// With one axis.
Id flattened(Builder& b, Id x);
/// The product of the extents from `first` up to, but not including, `end`.
Dim extent_of(const Dims& shape, std::size_t first, std::size_t end);
/// A transposition that puts one axis elsewhere, and keeps the others in their order.
Id move_axis(Builder& b, Id x, std::size_t from, std::size_t to);
/// In the narrowest dtype that holds its values and that a launch takes: float32, int32, int64 or
/// uint64. A float64 becomes the int64 with its bits.
Id in_whole_words(Builder& b, Id x);
/// Integers become float32, and reals stay as they are.
Id as_reals(Builder& b, Id x);
/// Whether it is known, and the same in every call.
bool is_constant(const Builder& b, Id x);

/// ONNX's Gather: the axis becomes those of the indices. Known ones are checked now.
Id pick(Builder& b, Id x, std::size_t axis, Id indices);

/// The indices as int32 places from zero to under `length`. A negative one counts from the end. One
/// that is out of range fails the call, and gives zero meanwhile.
Id places_in(Builder& b, Id indices, const Dim& length);

/// The row-major offsets in the first axes of `shape`, from int32 coordinates that are broadcast.
Id offsets_of(Builder& b, const Dims& shape, const std::vector<Id>& coordinates);
/// The other way: int64 [rank, count] from a list of offsets.
Id coordinates_of(Builder& b, const Dims& shape, Id offsets);
/// The offsets of what GatherElements reads, in the shape of its indices. Where those are broadcast
/// along the last axes, the offsets lack these, and stand for whole slices.
Id element_offsets(Builder& b, const Dims& shape, std::size_t axis, Id indices);
/// The offsets of the slices that GatherND reads, in the shape of its indices without the last
/// axis. That axis's extent is at most what `shape` has after `batch_axes`.
Id slice_offsets(Builder& b, const Dims& shape, Id indices, std::size_t batch_axes = 0);

using SourceOf = std::function<std::int64_t(const Shape& sizes, std::int64_t result)>;
/// As Builder::rearrange, for every dtype. The source -1 stands for `fill`, which is a scalar.
Id rearranged(Builder& b, Id x, Resample how, std::optional<Id> fill, const Dim& length,
              const Dims& sizes, const SourceOf& source_of);

}  // namespace sporkle::model
