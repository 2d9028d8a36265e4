// The fast Fourier transform of any length, in a graph's operations.
#pragma once

#include "graph/builder.hpp"

namespace sporkle::model {

/// Of [2, length, signals], which has the real parts and then the imaginary ones, and some
/// elements. The `sense` is the sign of the exponent: -1 forwards. Nothing is divided by the
/// length.
Id fourier_transform(Builder& b, Id planes, int sense);

/// Cuts the axis to that length, or pads it with zeros.
Id with_length(Builder& b, Id x, std::size_t axis, const Dim& length);

}  // namespace sporkle::model
