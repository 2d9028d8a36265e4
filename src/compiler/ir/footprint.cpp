#include "compiler/ir/footprint.hpp"

#include <set>
#include <utility>

namespace sporkle::compiler::ir {

std::optional<Box> box_of(const Element& element, const Sweeps& sweeps) {
  Box box;
  std::set<Unknown> used;
  for (const Linear& offset : element) {
    Interval& reached = box.emplace_back(offset.constant, offset.constant);
    for (const auto& [unknown, factor] : smallest_first(offset.terms)) {
      const Wide count = sweeps(unknown);
      if (count == 0 || !used.insert(unknown).second ||
          absolute(factor) > reached.high - reached.low + 1)
        return std::nullopt;
      (factor > 0 ? reached.high : reached.low) += factor * (count - 1);
    }
  }
  return box;
}

void take_away(std::vector<Box>& boxes, const Box& taken) {
  const auto is_touched = [&](const Box& box) {
    return std::ranges::equal(box, taken, [](const Interval& a, const Interval& b) {
      return a.low <= b.high && b.low <= a.high;
    });
  };
  if (std::ranges::none_of(boxes, is_touched)) return;
  for (Box& box : std::exchange(boxes, {})) {
    if (!is_touched(box)) {
      boxes.push_back(std::move(box));
      continue;
    }
    for (std::size_t axis = 0; axis < box.size(); ++axis) {
      const auto [low, high] = taken[axis];
      if (box[axis].low < low) boxes.emplace_back(box)[axis].high = low - 1;
      if (box[axis].high > high) boxes.emplace_back(box)[axis].low = high + 1;
      box[axis] = {std::max(box[axis].low, low), std::min(box[axis].high, high)};
    }
  }
}

}  // namespace sporkle::compiler::ir
