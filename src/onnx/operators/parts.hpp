// The checks and the small steps from which the operators of whole layers are put together.
#pragma once

#include <optional>
#include <string_view>

#include "onnx/operators/operator.hpp"

namespace sporkle::model {

/// These give `x` back, or throw InputError with the `name` that the operator has for it.
Id with_shape(const Builder& b, Id x, std::string_view name, const Dims& shape);
Id with_rank(const Builder& b, Id x, std::string_view name, std::size_t rank);
Id with_reals(const Builder& b, Id x, std::string_view name);
Id with_integers(const Builder& b, Id x, std::string_view name);
/// It must be broadcast to the shape, and not beyond it.
Id within_shape(const Builder& b, Id x, std::string_view name, const Dims& shape);

/// An attribute that is required, and at least 1.
std::int64_t positive_attribute(const Call& call, std::string_view name);
/// Throws InputError if the node gives an input that Sporkle has no use for.
void refuse_input(const Call& call, std::size_t input, std::string_view name);
/// Those that place the windows of a convolution or a pool.
onnx::Attributes window_attributes(const Call& call);

/// An int32 scalar.
Id whole_number(Builder& b, const Dim& value);
/// The integers as int32. The device reports one that is not from 0 to `count - 1`, and makes it 0.
Id checked_below(Builder& b, Id integers, const Dim& count);

Id plus(Builder& b, Id x, std::optional<Id> addend);
Id times_number(Builder& b, Id x, float factor);
Id matrix_product(Builder& b, Id left, Id right);

/// Exchanges the last two axes.
Id transposed_matrices(Builder& b, Id x);
/// Appends `fill` until the axis has that length.
Id lengthened(Builder& b, Id x, std::size_t axis, const Dim& length, float fill = 0);
/// Makes two axes of one, which is first lengthened with zeros if it is shorter than their product.
Id split_axis(Builder& b, Id x, std::size_t axis, const Dim& outer, const Dim& inner);
/// Makes one axis of that one and the next.
Id join_with_next(Builder& b, Id x, std::size_t axis);

/// Lowers `body` on the image `x` with its channels first. If they `are_last` in `x`, they are so
/// in the result too.
Id with_channels_first(Builder& b, Id x, bool are_last, const std::function<Id(Id)>& body);

}  // namespace sporkle::model
