#include "compiler/ir/footprint.hpp"

#include <set>
#include <utility>

namespace sporkle::compiler::ir {
namespace {

std::vector<Linear::Term> smallest_first(std::vector<Linear::Term> terms) {
  std::ranges::sort(terms, {}, [](const Linear::Term& term) { return absolute(term.second); });
  return terms;
}

// How far it varies, over all the stores.
Wide spread_of(std::span<const Store> stores, const std::function<Linear(const Store&)>& sum) {
  Interval whole = stores.front().facts.range(sum(stores.front()));
  for (const Store& store : stores.subspan(1)) whole = whole.hull(store.facts.range(sum(store)));
  return whole.high - whole.low;
}

Wide spread_of(std::span<const Store> stores, Unknown unknown) {
  return spread_of(stores, [&](const Store& /*store*/) { return Linear::of(unknown); });
}

// The unknowns that can be read off an offset, as digits can off a number.
std::vector<Unknown> digits_of(std::span<const Store> stores, std::size_t axis) {
  Linear common = stores.front().element[axis];
  std::erase_if(common.terms, [&](const Linear::Term& term) {
    return std::ranges::any_of(stores, [&](const Store& store) {
      return std::ranges::count(store.element[axis].terms, term) == 0;
    });
  });
  Wide reach = spread_of(stores, [&](const Store& store) { return store.element[axis] - common; });
  std::vector<Unknown> digits;
  for (const auto& [unknown, factor] : smallest_first(common.terms)) {
    const Wide spread = spread_of(stores, unknown);
    if (absolute(factor) > reach) {
      digits.push_back(unknown);
    } else if (spread > 0) {
      digits.clear();
    }
    reach += absolute(factor) * spread;
  }
  return digits;
}

}  // namespace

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

bool keep_apart(std::span<const Store> stores, std::span<const Unknown> counters) {
  std::set<Unknown> told;
  for (std::size_t axis = 0; axis < stores.front().element.size(); ++axis) {
    for (const Unknown digit : digits_of(stores, axis)) told.insert(digit);
  }
  return std::ranges::all_of(counters, [&](Unknown counter) {
    return told.contains(counter) || spread_of(stores, counter) == 0;
  });
}

}  // namespace sporkle::compiler::ir
