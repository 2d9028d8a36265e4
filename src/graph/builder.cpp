#include "graph/builder.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "core/shape.hpp"
#include "graph/view.hpp"
#include "ops/builtin/lowering.hpp"
#include "ops/conv/validate.hpp"

namespace sporkle::model {
namespace {

constexpr std::int64_t kMostTableEntries = std::int64_t{1} << 24;

Index whole_index(const Axes& order) {
  Index index;
  for (const std::size_t axis : order) index.axes.push_back({axis, 1});
  return index;
}

// Empty if neither can be broadcast to the other.
std::optional<Dim> broadcast_extents(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  if (a.hint() == b.hint() && guard_equal(a, b)) return a;
  if (a.hint() == 1 && guard_equal(a, 1)) return b;
  if (b.hint() == 1 && guard_equal(b, 1)) return a;
  return std::nullopt;
}

// Empty if no device has the function in float64, and an argument is one.
std::optional<DType> dtype_of_link(const Graph& graph, std::string_view function,
                                   const std::vector<Id>& arguments) {
  std::vector<DType> dtypes(arguments.size());
  std::ranges::transform(arguments, dtypes.begin(), [&](Id id) { return graph.values[id].dtype; });
  return builtin::link_dtype(function, dtypes);
}

// Whether a device has a kernel for the node, given the dtypes that the model has.
bool has_kernel(const Graph& graph, const Node& node) {
  if (node.is_view() || node.as<Concat>() != nullptr || node.as<Gather>() != nullptr) return true;
  if (const Map* const map = node.as<Map>()) {
    if (map->is_cast() || map->function() == "bit_cast") return true;
    std::vector<Id> arguments(map->chain.links.front().terms.size());
    for (std::size_t number = 0; Id& argument : arguments) argument = node.argument(number++);
    return dtype_of_link(graph, map->function(), arguments).has_value();
  }
  const DType result = graph.values[node.output()].dtype;
  const DType input = graph.values[node.inputs[0]].dtype;
  return node.is_layer() ? is_float(result) && is_float(input)
                         : is_storage(result) && is_float(input) && input != DType::float64;
}

// What no elements combine to.
Word identity_of(const Reduce& reduce, DType dtype) {
  const float start = builtin::Reduction{reduce.combining}.start();
  if (is_float(dtype)) return word_of(reduce.divisor == 0 ? NAN : start);
  if (dtype == DType::boolean || std::isfinite(start)) return start > 0 ? 1 : 0;
  return visit_dtype(dtype, [&]<class T>(T) -> Word {
    if constexpr (std::is_integral_v<T>)
      return static_cast<Word>(start > 0 ? std::numeric_limits<T>::max()
                                         : std::numeric_limits<T>::min());
    return 0;
  });
}

}  // namespace

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (auto extent = result.end() - std::ssize(shorter); const Dim& other : shorter) {
    const std::optional<Dim> both = broadcast_extents(*extent, other);
    if (!both) fail("the shapes {} and {} cannot be broadcast", format_dims(a), format_dims(b));
    *extent++ = *both;
  }
  return result;
}

std::vector<Element> Builder::elements(Id id) const {
  const Value& value = graph_.values[id];
  const std::int64_t count = product_of(value.shape).hint();
  if (!value.is_known() && count > 0) throw NeedsValues({id});
  std::vector<Element> all;
  all.reserve(static_cast<std::size_t>(count));
  for (std::int64_t index = 0; index < count; ++index) all.push_back(value.element(index));
  return all;
}

bool Builder::repeats_along(Id id, std::size_t axis) const {
  const auto node =
      std::ranges::find(graph_.nodes.rbegin(), graph_.nodes.rend(), id, &Node::output);
  const Index* const index = node != graph_.nodes.rend() ? node->as<Index>() : nullptr;
  return index != nullptr && index->axes.at(axis).step == 0;
}

Constant Builder::known(Id id) const {
  if (const std::optional<Constant>& values = graph_.values[id].constant) return *values;
  Array values(guard_values(shape(id)), dtype(id));
  for (std::int64_t index = 0; const Element& element : elements(id))
    store_word(values, index++, guard_value(element.word));
  return Constant(std::move(values));
}

DType Builder::leading_dtype(const std::vector<Id>& inputs) const {
  const auto computed = std::ranges::find_if(inputs, [this](Id id) { return !is_known(id); });
  const DType first = dtype(inputs.front());
  return computed != inputs.end() && is_float(dtype(*computed)) == is_float(first)
             ? dtype(*computed)
             : first;
}

DType Builder::wide_dtype(const std::vector<Id>& inputs) const {
  const DType leading = leading_dtype(inputs);
  if (!is_float(leading)) return leading;
  return needs_float64(inputs) ? DType::float64 : DType::float32;
}

bool Builder::needs_float64(const std::vector<Id>& inputs) const {
  const bool are_known = std::ranges::all_of(inputs, [this](Id id) { return is_known(id); });
  return std::ranges::any_of(
      inputs, [&](Id id) { return dtype(id) == DType::float64 && (are_known || !is_known(id)); });
}

Id Builder::in_precision_of(Id x, DType other) {
  if (!is_float(dtype(x)) || (dtype(x) == DType::float64) == (other == DType::float64)) return x;
  return cast(x, other == DType::float64 ? other : DType::float32);
}

Id Builder::emit(Operation operation, std::vector<Id> inputs, const Dims& shape, DType dtype) {
  const auto has_unrounded = [this](Id id) { return unrounded_.contains(id); };
  if (std::ranges::any_of(inputs, has_unrounded)) {
    for (Id& input : inputs) input = has_unrounded(input) ? unrounded_.at(input) : input;
    if (dtype == DType::float16 &&
        std::ranges::all_of(inputs, [this](Id id) { return is_known(id); }))
      return narrow(emit(std::move(operation), std::move(inputs), shape, DType::float32), dtype);
  }
  const Id output = graph_.add({shape, dtype});
  Node node{name_, std::move(operation), std::move(inputs), {output}};
  if (product_of(shape) == 0) {
    if (are_constant(shape))
      graph_.values[output].constant = Constant(Array(hints_of(shape), dtype));
    return output;
  }
  if (std::optional<Value> folded = fold_(graph_, node)) {
    graph_.values[output] = std::move(*folded);
    return output;
  }
  if (!has_kernel(graph_, node)) {
    // The host folds it instead, from numbers.
    std::vector<Id> computed = node.inputs;
    std::erase_if(computed, [this](Id id) { return is_known(id); });
    if (!computed.empty()) throw NeedsValues(computed);
    for (Id& input : node.inputs) input = graph_.add(known(input));
    std::optional<Value> folded = fold_(graph_, node);
    if (!folded) fail("it cannot be computed in {}", to_string(dtype));
    graph_.values[output] = std::move(*folded);
    return output;
  }
  trace_sum(node);
  graph_.nodes.push_back(std::move(node));
  return output;
}

Id Builder::scalar(float value) {
  return constant(Constant::of(std::vector{value}).reshaped({}));
}

Id Builder::number(double value, DType dtype) {
  return graph_.add(Value::of({cast_word(word_of(value), DType::float64, dtype)}, {}, dtype));
}

Id Builder::integer(const Dim& value, DType dtype) {
  return graph_.add(Value::of({cast_element({value, DType::int64}, dtype)}, {}, dtype));
}

std::vector<Id> Builder::tabulate(std::vector<Value> results, const Dims& sizes,
                                  const std::function<std::vector<Array>(const Shape&)>& make) {
  for (const Value& result : results) {
    require_within_limits(result.shape);
    budget_.spend(hints_of(result.shape), result.dtype);
  }
  std::vector<Id> ids;
  if (are_constant(sizes)) {
    for (Array& part : make(hints_of(sizes)))
      ids.push_back(graph_.add(Constant::named_by_contents(std::move(part))));
    return ids;
  }
  const auto shared = std::make_shared<const Formula::Make>(
      [sizes, make](const SizeValues& values) { return make(values(sizes)); });
  for (Value& result : results) {
    result.formula = {shared, ids.size()};
    ids.push_back(graph_.add(std::move(result)));
  }
  return ids;
}

Id Builder::map(std::string_view function, const std::vector<Id>& arguments,
                std::optional<DType> result) {
  Dims common;
  for (const Id argument : arguments) common = broadcast_shapes(common, shape(argument));
  const DType wanted = result.value_or(wide_dtype(arguments));
  const bool is_double = wanted == DType::float64 || needs_float64(arguments);
  std::vector<Id> terms = arguments;
  for (Id& term : terms) term = in_precision_of(term, is_double ? DType::float64 : DType::float32);
  // A fused chain knows only what its links give, so any other dtype takes a cast.
  DType given = dtype_of_link(graph_, function, terms).value_or(DType::float64);
  if (given == DType::float32 && is_float(wanted) && wanted != DType::float64) given = wanted;
  Node node = map_node({}, function, terms, 0);
  return cast(emit(std::move(node.operation), std::move(node.inputs), common, given), wanted);
}

Id Builder::cast(Id x, DType dtype, bool must_round) {
  if (dtype == this->dtype(x)) return x;
  Map map{.must_round = must_round && (dtype == DType::float16 || dtype == DType::bfloat16)};
  // Within a chain, the short reals are float32.
  const auto held = [](DType own) {
    return own == DType::float16 || own == DType::bfloat16 ? DType::float32 : own;
  };
  if (held(dtype) != held(this->dtype(x)))
    map.chain.links.push_back({"cast", {{false, 0}}, held(dtype)});
  return emit(std::move(map), {x}, shape(x), dtype);
}

Id Builder::narrow(Id x, DType dtype) {
  if (is_known(x) && this->dtype(x) == DType::float32 && dtype == DType::float16)
    return unrounded_.emplace(cast(x, dtype), x).first->first;
  if (graph_.nodes.empty() || !is_storage(dtype) || !is_storage(this->dtype(x)))
    return cast(x, dtype);
  const Node& last = graph_.nodes.back();
  if (last.output() != x ||
      (last.as<Map>() == nullptr && last.as<Reduce>() == nullptr && !last.is_composite()))
    return cast(x, dtype);
  graph_.values[x].dtype = dtype;
  return x;
}

Id Builder::reshape(Id x, const Dims& shape) {
  element_count(hints_of(shape), "the new shape");
  if (!guard_equal(product_of(shape), product_of(this->shape(x))))
    fail("{} cannot be reshaped to {}", format_dims(this->shape(x)), format_dims(shape));
  return shape == this->shape(x) ? x : emit(Reshape{}, {x}, shape, dtype(x));
}

Id Builder::transpose(Id x, const Axes& order) {
  if (order.size() != rank(x))
    fail("{} axes cannot be the order of {}", order.size(), format_dims(shape(x)));
  if (std::ranges::is_sorted(order)) return x;
  return emit(whole_index(order), {x}, in_order(shape(x), order), dtype(x));
}

Id Builder::expand(Id x, const Dims& shape) {
  const Dims own = this->shape(x);
  if (!guard_equal(broadcast_shapes(own, shape), shape))
    fail("{} cannot be broadcast to {}", format_dims(own), format_dims(shape));
  if (own == shape) return x;
  Index index{std::vector<Index::Axis>(shape.size() - own.size())};
  for (std::size_t axis = 0; axis < own.size(); ++axis)
    index.axes.push_back({axis, own[axis] == 1 && shape[index.axes.size()] != 1 ? 0 : 1});
  return emit(std::move(index), {x}, shape, dtype(x));
}

Id Builder::slice(Id x, std::size_t axis, const Dim& start, const Dim& count, std::int64_t step) {
  Dims result = shape(x);
  if (std::exchange(result[axis], count) == count && step == 1) return x;
  Index index = whole_index(row_major(result.size()));
  index.axes[axis].step = std::abs(step) == 1 || guard_less(1, count) ? step : 1;
  index.start.resize(result.size());
  index.start[axis] = start;
  return emit(std::move(index), {x}, result, dtype(x));
}

Id Builder::frames(Id x, std::size_t axis, const Dim& length, std::int64_t step) {
  Dims result = shape(x);
  if (guard_less(result[axis], length))
    fail("a frame of {} is longer than the signal of {}", length.hint(), result[axis].hint());
  const auto place = static_cast<std::ptrdiff_t>(axis);
  result.insert(result.begin() + place, ((result[axis] - length) / step) + 1);
  result[axis + 1] = length;
  Index index = whole_index(row_major(rank(x)));
  index.axes.insert(index.axes.begin() + place, {axis, step});
  return emit(std::move(index), {x}, result, dtype(x));
}

Id Builder::concat(const std::vector<Id>& parts, std::size_t axis) {
  Dims result = shape(parts.front());
  Dim length = 0;
  std::vector<Id> kept;
  for (const Id part : parts) {
    Dims own = shape(part);
    if (own.size() == result.size()) length = length + std::exchange(own[axis], result[axis]);
    if (!guard_equal(own, result)) {
      fail("{} and {} cannot be joined along the axis {}", format_dims(result),
           format_dims(shape(part)), axis);
    }
    if (product_of(shape(part)) != 0) kept.push_back(part);
  }
  result[axis] = length;
  if (kept.size() == 1) return kept.front();
  // In a dense network, each joins what the one before it did, and one part more.
  std::vector<Id> inputs = kept;
  const auto before =
      kept.empty() ? joined_.end() : joined_.find({axis, {kept.begin(), kept.end() - 1}});
  if (before != joined_.end()) inputs = {before->second, kept.back()};
  const Id whole = emit(Concat{axis}, inputs, result, leading_dtype(parts));
  if (!is_known(whole)) joined_.emplace(std::pair(axis, kept), whole);
  return whole;
}

Id Builder::resample(Id x, const Resample& how, const Dim& length, std::int64_t taps,
                     const Dims& sizes, const std::function<FillTaps(const Shape&)>& filler_for) {
  if (taps > kMostTableEntries || !guard_within(length, 0, kMostTableEntries / taps))
    fail("{} results of {} taps each are too many along one axis", length.hint(), taps);
  Dims result = shape(x);
  Dims all = sizes;
  all.insert(all.end(), {std::exchange(result[how.axis], length), length});
  require_within_limits(result);  // Before the tables, which take long to fill.
  const auto make = [filler_for, taps](const Shape& values) {
    const std::int64_t source_length = values.end()[-2];
    const FillTaps fill = filler_for(values);
    std::vector<Array> tables;
    for (const DType dtype : {DType::int32, DType::float32})
      tables.emplace_back(Shape{values.back(), taps}, dtype);
    const auto sources = tables[0].values<std::int32_t>();
    const auto weights = tables[1].values<float>();
    std::size_t filled = 0;
    std::vector<Tap> row(static_cast<std::size_t>(taps));
    for (std::int64_t index = 0; index < values.back(); ++index) {
      fill(index, row);
      for (const auto& [source, weight] : row) {
        ensure(source < source_length, "a table stays inside its axis");
        sources[filled] = static_cast<std::int32_t>(source);
        weights[filled++] = static_cast<float>(weight);
      }
    }
    return tables;
  };
  const std::vector<Id> tables =
      tabulate({{{length, taps}, DType::int32}, {{length, taps}, DType::float32}}, all, make);
  return emit(how, {x, tables[0], tables[1]}, result, dtype(x));
}

Id Builder::rearrange(Id x, Resample how, const Dim& length, const Dims& sizes,
                      const std::function<std::int64_t(const Shape&, std::int64_t)>& source_of) {
  how.only_gathers = true;
  return resample(x, how, length, 1, sizes, [source_of](const Shape& values) {
    return [source_of, values](std::int64_t result, std::span<Tap> taps) {
      taps[0] = {source_of(values, result), 1};
    };
  });
}

std::vector<Id> Builder::parts_of_large(Id x, std::size_t axis) {
  // Vulkan promises buffers of 128 MiB, and packing pads the weights.
  constexpr std::size_t kMostBytes = 112 * kMiB;
  if (!graph_.values[x].constant) return {};
  const Shape extents = hints_of(shape(x));
  const auto count = static_cast<std::int64_t>(ceil_div(byte_count(extents, dtype(x)), kMostBytes));
  if (count < 2 || extents[axis] < 2) return {};
  const std::int64_t length = ceil_div(extents[axis], count);
  std::vector<Id> parts;
  for (std::int64_t first = 0; first < extents[axis]; first += length)
    parts.push_back(slice(x, axis, first, std::min(length, extents[axis] - first)));
  return parts;
}

Id Builder::gather(Id x, std::size_t axis, Id indices) {
  if (dtype(indices) != DType::int32) indices = cast(indices, DType::int64);
  Dims result = shape(x);
  const Dims arrangement = shape(indices);
  if (result[axis] == 0 && product_of(arrangement) != 0) fail("an empty axis has no index");
  result.insert(result.erase(result.begin() + static_cast<std::ptrdiff_t>(axis)),
                arrangement.begin(), arrangement.end());
  // A large table is split across its rows, so that every part checks the same indices.
  const std::size_t across = axis + 1 == rank(x) ? 0 : rank(x) - 1;
  std::vector<Id> parts =
      across != axis && !is_known(indices) ? parts_of_large(x, across) : std::vector<Id>();
  if (parts.empty()) return emit(Gather{axis}, {x, indices}, result, dtype(x));
  for (Id& part : parts) part = gather(part, axis, indices);
  return concat(parts, across == 0 ? 0 : result.size() - 1);
}

std::vector<Id> Builder::launch(Launch how, std::vector<Id> inputs,
                                const std::vector<Value>& results) {
  std::vector<Id> reals = inputs;
  std::erase_if(reals, [this](Id id) { return !is_float(dtype(id)); });
  if (needs_float64(reals)) fail("it cannot be computed in float64");
  for (Id& input : inputs) {
    if (is_float(dtype(input))) input = cast(input, DType::float32);
    ensure(size_of(dtype(input)) >= sizeof(float), "a kernel's arrays are made of whole words");
  }
  Node node{name_, std::move(how), std::move(inputs), {}};
  for (const Value& result : results) node.outputs.push_back(graph_.add(result));
  for (const auto* const ids : {&node.inputs, &node.outputs}) {
    for (const Id id : *ids) {
      if (size_of(dtype(id)) == 8 && !guard_within(product_of(shape(id)), 0, INT32_MAX / 2))
        fail("a tensor of 64-bit elements may have under 2^30; got {}", format_dims(shape(id)));
    }
  }
  const auto is_empty = [this](Id id) { return product_of(shape(id)) == 0; };
  if (!std::ranges::all_of(node.outputs, is_empty)) graph_.nodes.push_back(node);
  return node.outputs;
}

Id Builder::iota(const Dim& length, std::size_t axis, std::size_t rank) {
  Dims result(rank, 1);
  result.at(axis) = length;
  return launch({.kernel = "iota", .scalars = {length}}, {}, {{result, DType::int32}}).front();
}

Id Builder::convolve(Id x, Id weights, std::optional<Id> bias, Convolve how) {
  Dims result = shape(x);
  const Shape kernel = guard_values(shape(weights));
  const Dims filters{kernel.at(0)};
  if (how.is_product) {
    result.back() = filters.front();
  } else {
    // GCC 14 destroys a member twice if a later one of a nested aggregate throws.
    conv::Request request;
    request.input.shape = hints_of(result);
    request.weights.shape = kernel;
    request.bias.emplace().shape = guard_values(bias ? shape(*bias) : filters);
    conv::validate_conv(request, how.options());
    guard_value(std::exchange(result[1], filters.front()));
    for (std::size_t axis = 2; Window* const window : {&how.y, &how.x}) {
      window->input = result[axis];
      window->kernel = kernel[axis];
      const Dim padded = window->pad_before + window->input + window->pad_after;
      guard_within(padded, window->reach(), INT32_MAX);
      result[axis++] = window->output = ((padded - window->reach()) / window->stride) + 1;
    }
  }
  if (std::vector<Id> parts = how.groups == 1 ? parts_of_large(weights, 0) : std::vector<Id>();
      !parts.empty()) {
    for (Dim first; Id& part : parts) {
      const Dim count = shape(part).front();
      part = convolve(x, part, bias ? std::optional(slice(*bias, 0, first, count)) : std::nullopt,
                      how);
      first = first + count;
    }
    return concat(parts, how.is_product ? result.size() - 1 : 1);
  }
  how.is_exact = is_exact_;
  const DType stored = leading_dtype({x, weights});
  std::vector inputs{x, weights, bias ? *bias : zeros(filters)};
  for (Id& input : inputs) input = in_precision_of(input, stored);
  return emit(how, inputs, result, stored);
}

Id Builder::multiply(Id a, Id b) {
  Dims result = shape(a);
  result.back() = shape(b).back();
  const DType stored = leading_dtype({a, b});
  // The folder multiplies numbers, and not expressions.
  if (stored == DType::float64 && is_known(a) && is_known(b)) {
    a = graph_.add(known(a));
    b = graph_.add(known(b));
  }
  return emit(Multiply{is_exact_}, {in_precision_of(a, stored), in_precision_of(b, stored)}, result,
              stored);
}

Id Builder::pool(Id x, const Pool& pool, DType result) {
  const Dims input = shape(x);
  return emit(pool, {x}, {input[0], input[1], pool.y.output, pool.x.output}, result);
}

Id Builder::reduce(Id x, const Reduce& reduce, const std::vector<Id>& centres) {
  Dims result = shape(x);
  for (const std::size_t axis : reduce.axes) result[axis] = 1;
  const DType wide = wide_dtype({x});
  if (product_of(shape(x)) == 0)
    return expand(graph_.add(Value::of({identity_of(reduce, wide)}, {}, wide)), result);
  if (wide != DType::float32) {
    const Id terms = reduction_terms(x, reduce.term, centres);
    Reduce plain = reduce;
    plain.term = Reduce::Term::plain;
    return is_known(terms) ? emit(plain, {terms}, result, wide)
                           : reduce_words(terms, plain, result);
  }
  std::vector<Id> inputs{x};
  inputs.insert(inputs.end(), centres.begin(), centres.end());
  return emit(reduce, inputs, result, wide);
}

Id Builder::mean(Id x, const Axes& axes, Reduce::Term term, const std::vector<Id>& centres) {
  // The sum of short integers would wrap.
  if (!is_float(dtype(x)) && size_of(dtype(x)) < 8)
    return cast(mean(cast(x, DType::int64), axes), dtype(x));
  return reduce(x, {.axes = axes, .term = term, .divisor = product_of(in_order(shape(x), axes))},
                centres);
}

}  // namespace sporkle::model
