// Looks for an iteration of a launch that reads what another writes. It names only two that are
// certain to, so it may miss some, but never blames a valid loop.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "compiler/ir/footprint.hpp"
#include "compiler/ir/ir.hpp"

namespace sporkle::compiler::ir {

/// A load from a buffer, or a store to one.
struct Touch {
  const Node* access;
  bool is_store;
  bool is_certain;  ///< No condition that is still open decides whether it is made.
  Element element;
  std::vector<Interval> counters;  ///< The values that each may have there.
};

/// A value for each counter.
using Iteration = std::vector<Wide>;

/// `touches` are those of any iteration, in terms of the unknown `counters`, and `touches_of` gives
/// those of one. Returns the load, or null.
const Node* find_overlap(std::span<const Touch> touches, std::span<const Unknown> counters,
                         const std::function<std::vector<Touch>(const Iteration&)>& touches_of);

}  // namespace sporkle::compiler::ir
