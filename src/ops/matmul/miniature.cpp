// How a product's operands repeat in a first-use check, and the miniature that then has all of its
// distinct outputs.
#include <algorithm>
#include <array>

#include "ops/matmul/operation.hpp"

namespace sporkle::matmul {
namespace {

constexpr std::array<std::int64_t, 2> kBatchPeriods{2, 3};
constexpr std::int64_t kRowPeriod = 11;
constexpr std::int64_t kColumnPeriod = 13;
// K repeats only so that less is uploaded. The two periods differ, so that the products do not.
constexpr std::int64_t kDepthPeriodOfA = 257;
constexpr std::int64_t kDepthPeriodOfB = 251;

struct Side {
  std::int64_t extent;
  std::int64_t period;
};

plan::Repetition matrices(const Problem& p, const Strides& strides, Side rows, Side columns) {
  return {{{p.batch[0], strides.batch[0], kBatchPeriods[0]},
           {p.batch[1], strides.batch[1], kBatchPeriods[1]},
           {rows.extent, strides.row(), rows.period},
           {columns.extent, strides.column(), columns.period}}};
}

plan::Repetition repetition_in(const Problem& p, plan::Slot slot) {
  if (slot == kA) return matrices(p, p.a, {p.m, kRowPeriod}, {p.k, kDepthPeriodOfA});
  if (slot == kB) return matrices(p, p.b, {p.k, kDepthPeriodOfB}, {p.n, kColumnPeriod});
  if (slot == kBias) return {{{p.n, 1, kColumnPeriod}}};
  return matrices(p, p.output(), {p.m, kRowPeriod}, {p.n, kColumnPeriod});
}

bool overlaps(plan::Repetition repetition) {
  std::ranges::sort(repetition.axes, {}, &plan::Repetition::Axis::stride);
  std::int64_t reach = 0;
  for (const plan::Repetition::Axis& axis : repetition.axes) {
    if (axis.extent > 1 && axis.stride > 0 && axis.stride <= reach) return true;
    reach += (axis.extent - 1) * axis.stride;
  }
  return false;
}

// Rows that overlap, as sliding windows do, cannot each be given values of their own.
bool can_repeat(const Problem& p) {
  return !overlaps(repetition_in(p, kA)) && !overlaps(repetition_in(p, kB));
}

// What was broadcast stays so.
Strides compact(const Strides& strides, std::int64_t inner, std::int64_t rows,
                std::int64_t columns) {
  Strides dense = Strides::dense(inner, rows, columns, strides.is_transposed);
  for (std::size_t axis = 0; axis < dense.batch.size(); ++axis) {
    if (strides.batch.at(axis) == 0) dense.batch.at(axis) = 0;
  }
  if (strides.leading == 0) dense.leading = 0;
  return dense;
}

}  // namespace

std::unique_ptr<plan::Operation> Operation::miniature() const {
  Problem small = problem();
  if (can_repeat(small)) {
    std::ranges::transform(
        small.batch, kBatchPeriods, small.batch.begin(),
        [](auto extent, auto period) { return plan::shortened(extent, period); });
    small.m = plan::shortened(small.m, kRowPeriod);
    small.n = plan::shortened(small.n, kColumnPeriod);
    small.a = compact(small.a, small.batch[1], small.m, small.k);
    small.b = compact(small.b, small.batch[1], small.k, small.n);
  }
  return std::make_unique<Operation>(small, name_);
}

plan::Repetition Operation::repetition(plan::Slot slot) const {
  return can_repeat(problem()) ? repetition_in(problem(), slot) : plan::Repetition();
}

}  // namespace sporkle::matmul
