// What the composite nodes share with the operators that are made of their parts, and with the
// passes that place them.
#pragma once

#include <optional>

#include "graph/builder.hpp"
#include "graph/view.hpp"

namespace sporkle::model {

/// Along some axes, which the mean and the variance keep.
struct Moments {
  Id mean;
  Id variance;
  Id centred;  ///< The values less their mean.
};

Moments moments_of(Builder& builder, Id x, const Axes& axes);

/// Whether a row kernel takes them. A longer row is better shared among many workgroups.
bool has_short_rows(const Dims& shape, const Axes& axes);

/// One over the root of their sum.
Id inverse_deviation(Builder& builder, Id variance, float epsilon);

/// The order in which those axes are the innermost.
Order with_rows_last(Order order, const Axes& axes);

/// How a scale is spread over a dense tensor, whose element `e` takes number `e / repeat % period`.
struct Cycle {
  Dim period = 1;
  Dim repeat = 1;
};

/// Empty unless the axes that the scale has lie side by side in that order.
std::optional<Cycle> cycle_of(const Dims& scale, const Dims& shape, const Order& order);

}  // namespace sporkle::model
