// What convolutions and pooling share: their attributes, and one dimension treated as two.
#pragma once

#include <array>

#include "onnx/operators/operator.hpp"

namespace sporkle::model {

/// An NCHW image, or weights, from ones that may lack the height.
Id as_image(Builder& b, Id x);
/// The other way, for an operator whose input had that rank.
Id from_image(Builder& b, Id image, std::size_t rank);

/// The extents of a convolution's window, from its weights.
Shape kernel_of(const Builder& b, const Call& call);

/// An attribute with a value for each dimension, as one for the height and one for the width.
Shape per_axis(const Call& call, std::string_view name, std::size_t dimensions,
               std::int64_t otherwise);

/// Along the height and the width of an input of `shape`, with only the stated padding.
std::array<Window, 2> stated_windows(const Call& call, const Dims& shape, const Shape& kernel);
/// With auto_pad applied, and their outputs. If a window `may_overhang` its padded input, as a
/// pool's does in ONNX Runtime, it is by less than a stride, which counts as padding.
std::array<Window, 2> sliding_windows(const Call& call, const Dims& shape, const Shape& kernel,
                                      bool may_overhang = false);

/// Shares the padding between the two ends as auto_pad says.
void share_padding(Window& window, const Dim& needed, const std::string& auto_pad);

}  // namespace sporkle::model
