#include "ops/attention/problem.hpp"

#include <algorithm>
#include <numeric>

namespace sporkle::attention {

std::vector<plan::Slot> Problem::slots() const {
  std::vector<plan::Slot> all;
  for (plan::Slot slot = 0; slot <= kOutput; ++slot)
    all.push_back(has(slot) ? slot : plan::kAbsent);
  return all;
}

std::int64_t Problem::count_masks() const {
  return std::ssize(masks) - std::ranges::count(masks, Mask::Kind::none, &Mask::kind);
}

DType Problem::dtype_of(plan::Slot slot) const {
  if (slot == kQueries || slot == kOutput) return dtype;
  return slot < kMasks ? key_dtype : masks.at(slot - kMasks).dtype;
}

std::array<std::int64_t, 2> Problem::matrix_of(plan::Slot slot) const {
  if (slot == kQueries) return {queries, depth};
  if (slot == kKeys) return {keys, depth};
  if (slot == kValues) return {keys, value_depth};
  return {queries, slot == kOutput ? value_depth : keys};
}

std::int64_t Problem::start(plan::Slot slot, std::int64_t head) const {
  const Strides& own = strides.at(slot);
  return own.offset + (head / batch[2] / batch[1] * own.batch[0]) +
         (head / batch[2] % batch[1] * own.batch[1]) + (head % batch[2] * own.batch[2]);
}

std::int64_t Problem::reach(plan::Slot slot) const {
  const auto [down, across] = matrix_of(slot);
  const Strides& own = strides.at(slot);
  return start(slot, heads() - 1) + ((down - 1) * own.row) + ((across - 1) * own.column) + 1;
}

double Problem::bytes() const {
  Problem dense = *this;
  dense.make_dense();
  double total = 0;
  for (plan::Slot slot = 0; slot <= kOutput; ++slot) {
    if (has(slot))
      total += as_double(dense.reach(slot)) * static_cast<double>(size_of(dtype_of(slot)));
  }
  return total;
}

void Problem::align() {
  alignment = std::gcd(std::gcd(depth, value_depth), 8);
  for (const plan::Slot slot : {kQueries, kKeys, kValues, kOutput}) {
    const Strides& own = strides.at(slot);
    for (const std::int64_t step : {own.offset, own.batch[0], own.batch[1], own.batch[2], own.row})
      alignment = std::gcd(alignment, step);
  }
}

void Problem::make_dense() {
  for (plan::Slot slot = 0; slot <= kOutput; ++slot) {
    Strides& own = strides.at(slot);
    std::int64_t inside = 1;
    const auto pack = [&](std::int64_t& stride, std::int64_t extent) {
      if (stride == 0 && slot != kOutput) return;
      stride = inside;
      inside *= extent;
    };
    const auto [down, across] = matrix_of(slot);
    own.offset = 0;
    pack(own.column, across);
    pack(own.row, down);
    for (std::size_t axis = kBatchAxes; axis-- > 0;) pack(own.batch.at(axis), batch.at(axis));
  }
}

Problem Problem::form() const {
  Problem form = *this;
  form.batch = {};
  form.queries = form.keys = 0;
  form.strides = {};
  return form;
}

}  // namespace sporkle::attention
