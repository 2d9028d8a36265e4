#include "graph/builder.hpp"

#include <algorithm>
#include <utility>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "graph/view.hpp"
#include "ops/conv/validate.hpp"

namespace sporkle::model {
namespace {

constexpr std::int64_t kMostTableEntries = std::int64_t{1} << 24;

Index whole_index(const Axes& order) {
  Index index;
  for (const std::size_t axis : order) index.axes.push_back({axis, 1});
  return index;
}

}  // namespace

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (auto extent = result.end() - std::ssize(shorter); const std::int64_t other : shorter) {
    if (*extent == 1) *extent = other;
    if (*extent++ != other && other != 1)
      fail("the shapes {} and {} cannot be broadcast", format_shape(a), format_shape(b));
  }
  return result;
}

Constant Builder::known(Id id) const {
  const std::optional<Constant>& values = graph_.values[id].constant;
  if (!values) fail("it needs a constant, and is given a value that is computed from the data");
  return *values;
}

DType Builder::leading_dtype(const std::vector<Id>& inputs) const {
  const auto computed = std::ranges::find_if(inputs, [this](Id id) { return !is_constant(id); });
  return dtype(computed != inputs.end() ? *computed : inputs.front());
}

DType Builder::wide_dtype(const std::vector<Id>& inputs) const {
  const DType leading = leading_dtype(inputs);
  if (!is_float(leading)) return leading;
  const auto is_known = [this](Id id) { return is_constant(id); };
  const auto is_double = [this](Id id) { return dtype(id) == DType::float64; };
  return std::ranges::all_of(inputs, is_known) && std::ranges::any_of(inputs, is_double)
             ? DType::float64
             : DType::float32;
}

Id Builder::emit(Operation operation, std::vector<Id> inputs, const Shape& shape, DType dtype) {
  const auto has_unrounded = [this](Id id) { return unrounded_.contains(id); };
  if (std::ranges::any_of(inputs, has_unrounded)) {
    for (Id& input : inputs) input = has_unrounded(input) ? unrounded_.at(input) : input;
    if (dtype == DType::float16 &&
        std::ranges::all_of(inputs, [this](Id id) { return is_constant(id); }))
      return narrow(emit(std::move(operation), std::move(inputs), shape, DType::float32), dtype);
  }
  const Id output = graph_.add({shape, dtype});
  Node node{name_, std::move(operation), std::move(inputs), output};
  std::optional<Constant> folded =
      element_count(shape) == 0 ? Constant(Array(shape, dtype)) : fold_(graph_, node);
  if (folded) {
    graph_.values[output].constant = std::move(folded);
    return output;
  }
  if (dtype != storage_dtype(dtype)) fail("a device cannot compute {}", to_string(dtype));
  const std::size_t values = node.as<Resample>() != nullptr ? 1 : node.inputs.size();
  for (Id& input : std::span(node.inputs).first(values))
    input = cast(input, storage_dtype(this->dtype(input)));
  trace_sum(node);
  graph_.nodes.push_back(std::move(node));
  return output;
}

Id Builder::scalar(float value) {
  return constant(Constant::of(std::vector{value}).reshaped({}));
}

Id Builder::map(std::string_view function, const std::vector<Id>& arguments,
                std::optional<DType> result) {
  Shape common;
  for (const Id argument : arguments) common = broadcast_shapes(common, shape(argument));
  if (result == DType::boolean &&
      !std::ranges::all_of(arguments, [this](Id id) { return is_constant(id); }))
    result = DType::float32;
  Node node = map_node({}, function, arguments, 0);
  return emit(std::move(node.operation), std::move(node.inputs), common,
              result.value_or(wide_dtype(arguments)));
}

Id Builder::cast(Id x, DType dtype, bool must_round) {
  if (dtype == this->dtype(x)) return x;
  return emit(Map{.must_round = must_round && dtype == DType::float16}, {x}, shape(x), dtype);
}

Id Builder::narrow(Id x, DType dtype) {
  if (is_constant(x) && this->dtype(x) == DType::float32 && dtype == DType::float16)
    return unrounded_.emplace(cast(x, dtype), x).first->first;
  if (graph_.nodes.empty() || dtype != storage_dtype(dtype)) return cast(x, dtype);
  const Node& last = graph_.nodes.back();
  if (last.output != x || (last.as<Map>() == nullptr && last.as<Reduce>() == nullptr))
    return cast(x, dtype);
  graph_.values[x].dtype = dtype;
  return x;
}

Id Builder::reshape(Id x, const Shape& shape) {
  if (element_count(shape, "the new shape") != element_count(this->shape(x)))
    fail("{} cannot be reshaped to {}", format_shape(this->shape(x)), format_shape(shape));
  return shape == this->shape(x) ? x : emit(Reshape{}, {x}, shape, dtype(x));
}

Id Builder::transpose(Id x, const Axes& order) {
  if (order.size() != rank(x))
    fail("{} axes cannot be the order of {}", order.size(), format_shape(shape(x)));
  if (std::ranges::is_sorted(order)) return x;
  return emit(whole_index(order), {x}, in_order(shape(x), order), dtype(x));
}

Id Builder::expand(Id x, const Shape& shape) {
  const Shape own = this->shape(x);
  if (broadcast_shapes(own, shape) != shape)
    fail("{} cannot be broadcast to {}", format_shape(own), format_shape(shape));
  if (own == shape) return x;
  Index index{std::vector<Index::Axis>(shape.size() - own.size())};
  for (std::size_t axis = 0; axis < own.size(); ++axis)
    index.axes.push_back({axis, own[axis] == shape[index.axes.size()] ? 1 : 0});
  return emit(std::move(index), {x}, shape, dtype(x));
}

Id Builder::slice(Id x, std::size_t axis, std::int64_t start, std::int64_t count,
                  std::int64_t step) {
  Shape result = shape(x);
  if (std::exchange(result[axis], count) == count && step == 1) return x;
  Index index = whole_index(row_major(result.size()));
  index.axes[axis].step = count > 1 ? step : 1;
  index.start.resize(result.size());
  index.start[axis] = start;
  return emit(std::move(index), {x}, result, dtype(x));
}

Id Builder::concat(const std::vector<Id>& parts, std::size_t axis) {
  Shape result = shape(parts.front());
  std::int64_t length = 0;
  std::vector<Id> kept;
  for (const Id part : parts) {
    Shape own = shape(part);
    if (own.size() == result.size()) length += std::exchange(own[axis], result[axis]);
    if (own != result) {
      fail("{} and {} cannot be joined along the axis {}", format_shape(result),
           format_shape(shape(part)), axis);
    }
    if (element_count(shape(part)) > 0) kept.push_back(part);
  }
  result[axis] = length;
  if (kept.size() == 1) return kept.front();
  // In a dense network, each joins what the one before it did, and one part more.
  std::vector<Id> inputs = kept;
  const auto before =
      kept.empty() ? joined_.end() : joined_.find({axis, {kept.begin(), kept.end() - 1}});
  if (before != joined_.end()) inputs = {before->second, kept.back()};
  const Id whole = emit(Concat{axis}, inputs, result, leading_dtype(parts));
  if (!is_constant(whole)) joined_.emplace(std::pair(axis, kept), whole);
  return whole;
}

Id Builder::resample(Id x, const Resample& how, std::int64_t length, std::int64_t taps,
                     const std::function<Tap(std::int64_t, std::int64_t)>& tap_of) {
  if (length < 0 || taps > kMostTableEntries || length > kMostTableEntries / taps)
    fail("{} results of {} taps each are too many along one axis", length, taps);
  const std::int64_t source_length = shape(x)[how.axis];
  Shape result = shape(x);
  result[how.axis] = length;
  require_within_limits(result);  // Before the tables, which take long to fill.
  Array sources({length, taps}, DType::int32);
  Array weights({length, taps});
  for (std::int64_t entry = 0; entry < length * taps; ++entry) {
    const auto [source, weight] = tap_of(entry / taps, entry % taps);
    ensure(source < source_length, "a table stays inside its axis");
    store_number(sources, entry, source);
    store_number(weights, entry, weight);
  }
  return emit(how,
              {x, constant(Constant(std::move(sources))), constant(Constant(std::move(weights)))},
              result, dtype(x));
}

Id Builder::gather(Id x, Resample how, std::int64_t length,
                   const std::function<std::int64_t(std::int64_t)>& source_of) {
  how.only_gathers = true;
  return resample(x, how, length, 1, [&](std::int64_t result, std::int64_t /*tap*/) {
    return Tap(source_of(result), 1);
  });
}

Id Builder::convolve(Id x, Id weights, std::optional<Id> bias, const Convolve& how) {
  Shape result = shape(x);
  const Shape filters{shape(weights).at(0)};
  if (how.is_product) {
    result.back() = filters.front();
  } else {
    // GCC 14 destroys a member twice if a later one of a nested aggregate throws.
    conv::Request request;
    request.input.shape = result;
    request.weights.shape = shape(weights);
    request.bias.emplace().shape = bias ? shape(*bias) : filters;
    result = conv::output_shape(conv::validate_conv(request, how.options), result.size());
  }
  const DType stored = leading_dtype({x, weights});
  return emit(how, {x, weights, bias ? *bias : zeros(filters)}, result, stored);
}

Id Builder::pool(Id x, const builtin::Pooling& pooling, DType result) {
  const Shape input = shape(x);
  return emit(Pool{pooling}, {x}, {input[0], input[1], pooling.y.output, pooling.x.output}, result);
}

Id Builder::reduce(Id x, const Axes& axes, const builtin::Reduction& reduction,
                   const std::vector<Id>& centres) {
  Shape result = shape(x);
  for (const std::size_t axis : axes) result[axis] = 1;
  if (element_count(shape(x)) == 0) {
    const Id start = scalar(reduction.start() / static_cast<float>(reduction.divisor));
    return expand(cast(start, wide_dtype({x})), result);
  }
  std::vector<Id> inputs{x};
  inputs.insert(inputs.end(), centres.begin(), centres.end());
  return emit(Reduce{reduction, axes}, inputs, result, wide_dtype({x}));
}

Id Builder::mean(Id x, const Axes& axes, builtin::Reduction::Term term,
                 const std::vector<Id>& centres) {
  const auto count = static_cast<double>(element_count(in_order(shape(x), axes)));
  return reduce(x, axes, {.term = term, .divisor = count}, centres);
}

}  // namespace sporkle::model
