// Which elements a launch's stores reach, taken over all the iterations.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/ir/linear.hpp"

namespace sporkle::compiler::ir {

/// Offsets along each dimension.
using Box = std::vector<Interval>;
using Element = std::vector<Linear>;

/// How many values an unknown is certain to take, from zero up, with each of the others'; or zero.
using Sweeps = std::function<Wide(Unknown)>;

/// What `element` goes through, if that has no gaps.
std::optional<Box> box_of(const Element& element, const Sweeps& sweeps);

/// Leaves what is outside `taken`, in pieces.
void take_away(std::vector<Box>& boxes, const Box& taken);

}  // namespace sporkle::compiler::ir
