// What convolutions and pooling share: their attributes, and one dimension treated as two.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "onnx/operators/operator.hpp"

namespace sporkle::model {

/// How many axes follow the batch and the channels. Throws InputError if none does.
std::size_t dimensions_of(const Dims& shape);

/// The height's and the width's, from those of one or two dimensions.
std::array<Window, 2> plane_of(std::span<const Window> windows);
/// An NCHW image, or weights, from ones that may lack the height.
Id as_image(Builder& b, Id x);
/// The other way, for an operator whose input had that rank.
Id from_image(Builder& b, Id image, std::size_t rank);

/// The extents of a convolution's window, from its weights.
Shape kernel_of(const Builder& b, const Call& call);

/// An attribute with a value for each dimension, which is at least `otherwise`.
Shape per_axis(const Call& call, std::string_view name, std::size_t dimensions,
               std::int64_t otherwise);

/// Along each dimension of an input of `shape`, with only the stated padding.
std::vector<Window> stated_windows(const Call& call, const Dims& shape, const Shape& kernel);
/// With auto_pad applied, and their outputs. If a window `may_overhang` its padded input, as a
/// pool's does in ONNX Runtime, it is by less than a stride, which before opset 19 counts as
/// padding.
std::vector<Window> sliding_windows(const Call& call, const Dims& shape, const Shape& kernel,
                                    bool may_overhang = false);

/// Shares the padding between the two ends as auto_pad says.
void share_padding(Window& window, const Dim& needed, const std::string& auto_pad);

}  // namespace sporkle::model
