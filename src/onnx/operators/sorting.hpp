// Putting elements in order on the device, and writing them to other places.
#pragma once

#include "onnx/operators/operator.hpp"

namespace sporkle::model {

enum class Direction : std::uint8_t { ascending, descending };

/// Two int32 tensors of [rows, keep].
struct Sorted {
  Id keys;   ///< Of an ascending sort of single int32 elements, those elements.
  Id order;  ///< Where each item was among all the rows' items.
};

/// A stable sort of the items in each row of [rows, items, elements], of which it gives the first
/// `keep`. Items are compared by their first elements that differ. NaN is the largest real, and the
/// two zeros are equal.
Sorted sort_rows(Builder& b, Id x, const Dim& keep, Direction direction);

/// Three int32 tensors.
struct Partition {
  Id places;  ///< Of the elements that are not zero, in order, and then of the others.
  Id ranks;   ///< How many are not zero, up to and including each.
  Id count;   ///< How many are in all. It has one element.
};

/// Of a tensor with one axis. The results are constants if it is one.
Partition partition_by(Builder& b, Id flags);
/// For an operator's `finish`: the first `count` of the places.
Id first_places(Builder& b, Id places, Id count);

/// Replaces rows of `data`, which has two axes: the row `keys[i]` becomes the row `order[i]` of the
/// updates. The keys are in range, and of equal ones, which lie side by side, the last counts.
Id replace_rows(Builder& b, Id data, const Sorted& targets, Id updates);

}  // namespace sporkle::model
