// Float16 ends at 65,504, and only the data decides whether a layer's result passes that. If it
// does, the infinity spreads to the outputs, where it is cheap to see.
#pragma once

#include "graph/schedule.hpp"
#include "sporkle/array.hpp"

namespace sporkle::model {

/// Whether a convolution or a product stores its result as float16.
bool has_narrow_layers(const Schedule& schedule);

/// Whether the array, which is dense, has an infinity or a NaN.
bool may_have_overflowed(const ArrayView& output);

}  // namespace sporkle::model
