#include "graph/composites.hpp"

#include <algorithm>
#include <ranges>

#include "ops/builtin/rows.hpp"

namespace sporkle::model {
namespace {

bool is_computed_real(const Builder& b, Id x) {
  return is_storage(b.dtype(x)) && !b.is_known(x) && product_of(b.shape(x)) != 0;
}

// The corrected two-pass algorithm, which the folder and float64 take.
std::array<Id, 3> planes_by_sums(Builder& b, Id x, const Axes& axes) {
  const Id rough = b.mean(x, axes);
  const Id correction = b.mean(x, axes, Reduce::Term::deviation, {rough});
  return {rough, correction, b.mean(x, axes, Reduce::Term::squared_deviation, {rough, correction})};
}

}  // namespace

bool has_short_rows(const Dims& shape, const Axes& axes) {
  return guard_less(product_of(in_order(shape, axes)), builtin::Rows::kLongest + 1);
}

std::array<Id, 3> Builder::statistics(Id x, const Axes& axes) {
  if (!is_computed_real(*this, x) || axes.empty()) return planes_by_sums(*this, x, axes);
  Dims plane = shape(x);
  for (const std::size_t axis : axes) plane[axis] = 1;
  Dims whole = plane;
  whole.insert(whole.begin(), builtin::MomentsKernel::kPlanes);
  const Id planes = emit(Statistics{axes}, {x}, whole, DType::float32);
  const auto part = [&](std::int64_t number) {
    return reshape(slice(planes, 0, number, 1), plane);
  };
  return {part(0), part(1), part(2)};
}

// The mean's own rounding may be larger than the spread, so its correction is subtracted apart.
Moments moments_of(Builder& builder, Id x, const Axes& axes) {
  const auto [rough, correction, variance] = builder.statistics(x, axes);
  return {.mean = builder.map("add", {rough, correction}),
          .variance = variance,
          .centred = builder.map("subtract", {builder.map("subtract", {x, rough}), correction})};
}

Id inverse_deviation(Builder& builder, Id variance, float epsilon) {
  const Id deviation =
      builder.map("sqrt", {builder.map("add", {variance, builder.scalar(epsilon)})});
  return builder.map("divide", {builder.scalar(1), deviation});
}

Order with_rows_last(Order order, const Axes& axes) {
  std::ranges::stable_partition(
      order, [&](std::size_t axis) { return std::ranges::count(axes, axis) == 0; });
  return order;
}

std::optional<Cycle> cycle_of(const Dims& scale, const Dims& shape, const Order& order) {
  Cycle cycle;
  bool has_ended = false;
  for (const std::size_t axis : order | std::views::reverse) {
    if (shape[axis] == 1) continue;
    if (scale[axis] != 1) {
      if (has_ended || scale[axis] != shape[axis]) return std::nullopt;
      cycle.period = cycle.period * shape[axis];
    } else if (cycle.period == 1) {
      cycle.repeat = cycle.repeat * shape[axis];
    } else {
      has_ended = true;
    }
  }
  return cycle;
}

Id Softmax::decompose(Builder& b, const std::vector<Id>& inputs) const {
  const Id x = inputs.front();
  const Id largest = b.reduce(x, {axes, Reduce::Combining::largest});
  const Id shifted = b.map("subtract", {x, largest});
  const Id terms = b.map("exp", {shifted});
  if (!takes_log) {
    const Id sum = b.reduce(x, {.axes = axes, .term = Reduce::Term::exponential}, {largest});
    return b.map("divide", {terms, sum});
  }
  // The largest term is 1, and is left out of the sum so that it does not swamp the others.
  const Id ones = b.map("round_down", {terms});
  const Id ties = b.map("subtract", {b.reduce(ones, {axes}), b.scalar(1)});
  const Id others = b.map("add", {b.reduce(b.map("subtract", {terms, ones}), {axes}), ties});
  return b.map("subtract", {shifted, b.map("log1p", {others})});
}

Id Norm::decompose(Builder& b, const std::vector<Id>& inputs) const {
  const Id x = inputs.front();
  const Moments moments =
      is_centred
          ? moments_of(b, x, axes)
          : Moments{.mean = x, .variance = b.mean(b.map("multiply", {x, x}), axes), .centred = x};
  Id y = b.map("multiply", {moments.centred, inverse_deviation(b, moments.variance, epsilon)});
  if (inputs.size() > 1) y = b.map("multiply", {y, inputs[1]});
  return inputs.size() > 2 ? b.map("add", {y, inputs[2]}) : y;
}

Id Builder::softmax(Id x, const Softmax& how) {
  return is_computed_real(*this, x) && has_short_rows(shape(x), how.axes)
             ? emit(how, {x}, shape(x), DType::float32)
             : how.decompose(*this, {x});
}

Id Builder::norm(Id x, const Norm& how, std::optional<Id> scale, std::optional<Id> bias) {
  const Dims whole = shape(x);
  const bool is_fused = is_computed_real(*this, x);
  std::vector<Id> inputs{x};
  // The kernel takes a scale that comes round regularly, and then a bias of the same shape.
  const auto absorbs = [&](Id factor) {
    Dims own = shape(factor);
    if (!is_fused || broadcast_shapes(whole, own) != whole) return false;
    own.insert(own.begin(), whole.size() - own.size(), 1);
    if (!cycle_of(own, whole, with_rows_last(row_major(whole.size()), how.axes)) ||
        (inputs.size() > 1 && own != shape(inputs[1])))
      return false;
    inputs.push_back(reshape(cast(factor, DType::float32), own));
    return true;
  };
  const bool has_scale = scale && absorbs(*scale);
  const bool has_bias = has_scale && bias && absorbs(*bias);
  Id y = is_fused ? emit(how, inputs, whole, DType::float32) : how.decompose(*this, inputs);
  if (scale && !has_scale) y = map("multiply", {y, *scale});
  return bias && !has_bias ? map("add", {y, *bias}) : y;
}

}  // namespace sporkle::model
