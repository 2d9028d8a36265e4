// Convolutions and pools in more than two dimensions, as ones in fewer. The first dimension, the
// depth, joins the batch.
#pragma once

#include <functional>

#include "onnx/operators/operator.hpp"

namespace sporkle::model {

/// From [N, C, D, ...] to [N * D, C, ...], and back.
Id depth_as_batch(Builder& b, Id x);
Id depth_from_batch(Builder& b, Id planes, const Dim& batch, const Dim& depth);

/// Throws InputError if a window along the depth has more taps than a graph should have nodes for.
void require_shallow(const Window& depth);

/// Convolves the planes for `count` taps of the depth, from `first` on. Their channels are [groups,
/// taps, C / groups].
using ConvolvePlanes = std::function<Id(Id planes, std::int64_t first, std::int64_t count)>;
/// A convolution along the depth, whose padding may be negative. It takes only so many taps at a
/// time that their planes need three times the input's memory.
Id sum_over_depth(Builder& b, Id x, const Window& depth, std::int64_t groups,
                  const ConvolvePlanes& convolve);

/// The weights for such planes: the taps along `axis` join the channels, which are the axis 1.
Id taps_as_channels(Builder& b, Id weights, std::size_t axis);

}  // namespace sporkle::model
