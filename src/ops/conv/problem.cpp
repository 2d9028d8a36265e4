#include "ops/conv/problem.hpp"

#include <fmt/format.h>

#include "core/text.hpp"

namespace sporkle::conv {
namespace {

ImageAxes stored_axes(const Problem& problem, plan::Slot slot) {
  ImageAxes axes = slot == kInput ? problem.input() : problem.shuffled();
  axes.channels = problem.slice(slot).pitch_for(axes.channels);
  return axes;
}

}  // namespace

const linalg::Slice& Problem::slice(plan::Slot slot) const {
  if (slot == kInput) return input_slice;
  if (slot == kResidual) return residual_slice;
  return slot == kOperand ? operand_slice : output_slice;
}

Shape Problem::stored_shape(plan::Slot slot) const {
  return stored_axes(*this, slot).in_order(slot == kInput ? input_layout : output_layout);
}

Places Problem::places(plan::Slot slot) const {
  return {slice(slot).offset,
          stored_axes(*this, slot).strides(slot == kInput ? input_layout : output_layout)};
}

double Problem::float64_slope() const {
  return parse_number<double>(fmt::to_string(activation.slope)).value_or(activation.slope);
}

}  // namespace sporkle::conv
