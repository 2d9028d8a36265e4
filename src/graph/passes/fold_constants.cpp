// Evaluates operations on constants and on sizes, on the host and in any dtype.
#include <algorithm>
#include <functional>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "graph/passes/passes.hpp"
#include "ops/builtin/host_chain.hpp"

namespace sporkle::model {
namespace {

/// Gives one element of an operation's result, by its place in row-major order. It is empty for an
/// operation that the host does not evaluate.
using ElementAt = std::function<Dim(std::int64_t)>;

/// The inputs are known, and outlive what this gives. No shape or position may vary.
class Evaluator {
 public:
  Evaluator(const std::vector<Value>& inputs, const Value& output)
      : inputs_(inputs), output_(output) {}

  ElementAt operator()(const auto& /*operation*/) const { return nullptr; }

  ElementAt operator()(const Reshape& /*operation*/) const {
    return [&input = inputs_[0]](std::int64_t index) { return input.element(index).word; };
  }

  ElementAt operator()(const Map& map) const {
    if (map.is_cast()) {
      return [&input = inputs_[0], dtype = output_.dtype](std::int64_t index) {
        return cast_element(input.element(index), dtype);
      };
    }
    const HostFunction* const function = find_host_function(map.function());
    if (function == nullptr) return nullptr;
    std::vector<View> views;
    for (const auto& [is_link, input] : map.chain.links.front().terms)
      views.push_back(View::dense(inputs_[input].shape, input).broadcast(output_.shape));
    return [&inputs = inputs_, function, views, dtype = output_.dtype,
            arguments = std::vector<Element>(views.size())](std::int64_t index) mutable {
      std::ranges::transform(views, arguments.begin(), [&](const View& view) {
        return inputs[view.storage].element(view.place_of(index));
      });
      return apply_function(*function, arguments, dtype);
    };
  }

  ElementAt operator()(const Index& index) const {
    const View view = View::dense(inputs_[0].shape).indexed(index, output_.shape);
    return [&input = inputs_[0], view](std::int64_t at) {
      return input.element(view.place_of(at)).word;
    };
  }

  ElementAt operator()(const Concat& concat) const {
    const std::int64_t inner = View::dense(output_.shape).strides[concat.axis].hint();
    Shape starts{0};  // Of each part, within a row of the result.
    for (const Value& input : inputs_)
      starts.push_back(starts.back() + (input.shape[concat.axis].hint() * inner));
    return [&inputs = inputs_, starts, dtype = output_.dtype](std::int64_t index) {
      const std::int64_t column = index % starts.back();
      const auto start = std::ranges::upper_bound(starts, column) - 1;
      const Value& part = inputs[static_cast<std::size_t>(start - starts.begin())];
      const std::int64_t row = index / starts.back();
      return cast_element(part.element((row * (start[1] - *start)) + column - *start), dtype);
    };
  }

  ElementAt operator()(const Reduce& reduce) const {
    if (reduce.term != Reduce::Term::plain) return nullptr;
    constexpr std::string_view kCombinings[] = {"add", "multiply", "maximum", "minimum"};
    const HostFunction* const combine =
        find_host_function(kCombinings[static_cast<std::size_t>(reduce.combining)]);
    View kept = View::dense(inputs_[0].shape);
    const View terms{0, 0, in_order(kept.shape, reduce.axes), in_order(kept.strides, reduce.axes)};
    kept.shape = output_.shape;
    return [&input = inputs_[0], combine, kept, terms, count = product_of(terms.shape).hint(),
            divisor = reduce.divisor, dtype = output_.dtype](std::int64_t index) {
      const DType wide = is_float(dtype) ? DType::float64 : dtype;
      std::vector<Element> pair(2, input.element(kept.place_of(index)));
      for (std::int64_t term = 1; term < count; ++term) {
        pair[1] = input.element(kept.place_of(index) + terms.place_of(term));
        pair[0] = {apply_function(*combine, pair, wide), wide};
      }
      pair[1] = {divisor, DType::int64};
      return apply_function(*find_host_function("divide"), pair, dtype);
    };
  }

  // Only in float64, so that an operator may go on to a function that only the host has.
  ElementAt operator()(const Multiply& /*operation*/) const {
    constexpr std::int64_t kMostProducts = std::int64_t{1} << 28;
    const std::int64_t depth = inputs_[0].shape.back().hint();
    if (output_.dtype != DType::float64 || !inputs_[0].constant || !inputs_[1].constant ||
        product_of(output_.shape).hint() * depth > kMostProducts)
      return nullptr;
    return [&a = engaged(inputs_[0].constant), &b = engaged(inputs_[1].constant), depth,
            rows = output_.shape.end()[-2].hint(),
            columns = output_.shape.back().hint()](std::int64_t index) {
      const std::int64_t row = index / columns;
      const auto* const left = static_cast<const double*>(a.view().data()) + (row * depth);
      const auto* const right = static_cast<const double*>(b.view().data()) +
                                (row / rows * depth * columns) + (index % columns);
      double sum = 0;
      for (std::int64_t k = 0; k < depth; ++k) sum += left[k] * right[k * columns];
      return word_of(sum);
    };
  }

  ElementAt operator()(const Resample& resample) const {
    if (!resample.only_gathers) return nullptr;
    View from = View::dense(inputs_[0].shape);
    const std::int64_t stride = std::exchange(from.strides[resample.axis], 0).hint();
    from.shape = output_.shape;
    return [&inputs = inputs_, from, stride, length = from.shape[resample.axis].hint(),
            fill = cast_element(resample.fill, output_.dtype)](std::int64_t index) {
      const std::int64_t source = inputs[1].element(index / stride % length).word.hint();
      return source < 0 ? fill : inputs[0].element(from.place_of(index) + (source * stride)).word;
    };
  }

 private:
  const std::vector<Value>& inputs_;
  const Value& output_;
};

// Tells an operation from the others that give its shape and dtype from its inputs.
struct Speller {
  std::string operator()(const auto& /*operation*/) const { return ""; }
  std::string operator()(const Map& map) const {
    std::string text(map.function());
    for (const builtin::Chain::Link& link : map.chain.links) {
      for (const auto& term : link.terms) text += fmt::format(" {}", term.index);
    }
    return text;
  }
  std::string operator()(const Index& index) const {
    std::string text = "index " + format_dims(index.start);
    for (const auto& [source, step] : index.axes) text += fmt::format(" {}:{}", source, step);
    return text;
  }
  std::string operator()(const Multiply& /*operation*/) const { return "product"; }
  std::string operator()(const Concat& concat) const { return fmt::format("join {}", concat.axis); }
  std::string operator()(const Reduce& reduce) const {
    return fmt::format("reduce {} {} {}", static_cast<int>(reduce.combining), reduce.axes,
                       reduce.divisor.hint());
  }
  std::string operator()(const Resample& resample) const {
    return fmt::format("gather {} {}", resample.axis, resample.fill.word.hint());
  }
};

ArrayView seen_through(const Constant& values, const View& view) {
  const auto* const first =
      static_cast<const std::byte*>(values.view().data()) +
      (static_cast<std::size_t>(view.offset.hint()) * size_of(values.dtype()));
  return {first, values.dtype(), hints_of(view.shape), hints_of(view.strides)};
}

// A transposed matrix, such as a MatMul's weights, is copied in tiles that stay in the cache.
Array dense_copy(const ArrayView& source) {
  if (source.shape().size() != 2 || source.strides()[0] != 1) return Array(source);
  constexpr std::int64_t kTileRows = 32;
  constexpr std::int64_t kTileColumns = 16;
  const std::int64_t rows = source.shape()[0];
  const std::int64_t columns = source.shape()[1];
  const std::int64_t stride = source.strides()[1];
  Array result(source.shape(), source.dtype());
  visit_dtype(source.dtype(), [&]<class T>(T) {
    const auto* const from = static_cast<const T*>(source.data());
    auto* const to = static_cast<T*>(result.data());
    for (std::int64_t top = 0; top < rows; top += kTileRows) {
      for (std::int64_t left = 0; left < columns; left += kTileColumns) {
        for (std::int64_t row = top; row < std::min(top + kTileRows, rows); ++row) {
          for (std::int64_t column = left; column < std::min(left + kTileColumns, columns);
               ++column)
            to[(row * columns) + column] = from[(column * stride) + row];
        }
      }
    }
  });
  return result;
}

Array by_kernel(const Map& map, const std::vector<Constant>& inputs, const Value& output) {
  std::vector<Array> arguments;
  for (const auto& [is_link, input] : map.chain.links.front().terms) {
    const View view = View::dense(dims_of(inputs[input].shape())).broadcast(output.shape);
    arguments.emplace_back(seen_through(inputs[input], view), DType::float32);
  }
  return builtin::apply_on_host(map.function(), arguments);
}

Array evaluate(const Operation& operation, const std::vector<Constant>& constants,
               const Value& output) {
  const auto* const map = std::get_if<Map>(&operation);
  if (map != nullptr && map->is_cast()) return converted(constants[0].view(), output.dtype);
  // A kernel is many times quicker on weights.
  if (map != nullptr && output.dtype == DType::float32 &&
      std::ranges::all_of(constants, is_storage, &Constant::dtype))
    return by_kernel(*map, constants, output);
  if (const auto* const index = std::get_if<Index>(&operation)) {
    const View whole = View::dense(dims_of(constants[0].shape()));
    return dense_copy(seen_through(constants[0], whole.indexed(*index, output.shape)));
  }
  std::vector<Value> inputs;
  inputs.reserve(constants.size());
  for (const Constant& constant : constants) inputs.push_back(Value::of(constant));
  const ElementAt element_at = std::visit(Evaluator(inputs, output), operation);
  Array result(hints_of(output.shape), output.dtype);
  for (std::int64_t index = 0; index < result.size(); ++index)
    store_word(result, index, element_at(index).hint());
  return result;
}

// A deferred constant outlives its graph's Symbols, and is evaluated on any thread.
Operation with_plain_numbers(Operation operation) {
  if (auto* const index = std::get_if<Index>(&operation))
    index->start = dims_of(hints_of(index->start));
  if (auto* const reduce = std::get_if<Reduce>(&operation))
    reduce->divisor = reduce->divisor.hint();
  return operation;
}

std::optional<Value> fold_sizes(const Node& node, const std::vector<Value>& inputs,
                                const Value& output) {
  const std::int64_t count = product_of(output.shape).hint();
  const ElementAt element_at = std::visit(Evaluator(inputs, output), node.operation);
  if (!element_at || count > Value::kMostSizes) return std::nullopt;
  Dims words;
  for (std::int64_t index = 0; index < count; ++index) words.push_back(element_at(index));
  return Value::of(words, hints_of(output.shape), output.dtype);
}

std::optional<Value> fold_numbers(const Node& node, const std::vector<Value>& inputs,
                                  const Value& output, Budget& budget) {
  const Shape shape = hints_of(output.shape);
  std::vector<Constant> sources;
  for (const Value& input : inputs) {
    if (input.constant) sources.push_back(*input.constant);
  }
  if (node.as<Reshape>() != nullptr) return Value::of(sources[0].reshaped(shape));
  if (!std::visit(Evaluator(inputs, output), node.operation)) return std::nullopt;
  budget.spend(shape, output.dtype);
  if (node.as<Reduce>() != nullptr)
    budget.spend(sources[0].shape(), sources[0].dtype());  // For the time.
  return Value::of(Constant::derived(
      output.dtype, shape, std::visit(Speller(), node.operation), sources,
      [operation = with_plain_numbers(node.operation),
       result = Value{dims_of(shape), output.dtype}](const std::vector<Constant>& loaded) {
        return evaluate(operation, loaded, result);
      }));
}

}  // namespace

Folder constant_folder(Budget& budget, bool folds_weights) {
  return [&budget, folds_weights](const Graph& graph, const Node& node) -> std::optional<Value> {
    const Value& output = graph.values[node.output()];
    const auto is_known = [&](Id id) { return graph.values[id].is_known(); };
    if (!std::ranges::all_of(node.inputs, is_known) || !are_constant(output.shape))
      return std::nullopt;
    if (const auto* const index = node.as<Index>(); index != nullptr && !are_constant(index->start))
      return std::nullopt;
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const Id input : node.inputs) inputs.push_back(graph.values[input]);
    if (std::ranges::any_of(inputs, [](const Value& input) { return !input.constant; }))
      return fold_sizes(node, inputs, output);
    if (!folds_weights && output.shape.size() > 1 && is_storage(output.dtype) &&
        is_storage(inputs.front().dtype))
      return std::nullopt;
    return fold_numbers(node, inputs, output, budget);
  };
}

}  // namespace sporkle::model
