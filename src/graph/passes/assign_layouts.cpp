#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "graph/passes/passes.hpp"
#include "ops/conv/validate.hpp"

namespace sporkle::model {
namespace {

Order order_of(Layout layout) {
  return layout == Layout::nhwc ? Order{0, 2, 3, 1} : row_major(4);
}

// A dense tensor, seen around those axes. Empty unless they lie side by side.
std::optional<builtin::Middle> around(const Shape& shape, const Order& order, const Axes& axes) {
  builtin::Middle middle{1, 1, 1};
  for (const std::size_t axis : order) {
    const bool is_among = std::ranges::count(axes, axis) > 0;
    if (is_among && shape[axis] != 1 && middle.inner > 1) return std::nullopt;
    if (is_among) {
      middle.length *= shape[axis];
    } else {
      (middle.length != 1 ? middle.inner : middle.outer) *= shape[axis];
    }
  }
  return middle;
}

// How many partial results the next stage of a reduction leaves, so that no thread's sum is long.
std::int64_t parts_for(std::int64_t length) {
  constexpr double kMostTerms = 64;
  const auto terms = static_cast<double>(length);
  const double stages = std::max(std::ceil(std::log2(terms) / std::log2(kMostTerms)), 1.0);
  return ceil_div(length, static_cast<std::int64_t>(std::ceil(std::pow(terms, 1 / stages))));
}

class Placer {
 public:
  Placer(const Graph& graph, Layout layout, Precision precision)
      : graph_(graph), layout_(layout), precision_(precision), views_(graph.values.size()) {}

  Schedule run() {
    for (const auto& [name, id, dtype] : graph_.inputs) {
      const Value& value = graph_.values[id];
      views_[id] = allocate(value.shape, row_major(value.shape.size()), dtype);
      schedule_.storages.back().port = schedule_.inputs.size();
      schedule_.inputs.push_back({name, value.shape, dtype, schedule_.inputs.size()});
    }
    for (const Node& node : graph_.nodes) {
      name_ = node.name;
      const auto place = [&](const auto& operation) { return this->place(operation, node); };
      views_[node.output] = std::visit(place, node.operation);
    }
    for (const Graph::Port& output : graph_.outputs) place_output(output);
    return std::move(schedule_);
  }

 private:
  [[nodiscard]] const Value& result_of(const Node& node) const {
    return graph_.values[node.output];
  }
  [[nodiscard]] bool is_output(Id id) const {
    return std::ranges::count(graph_.outputs, id, &Graph::Port::value) > 0;
  }

  View allocate(const Shape& shape, const Order& order, DType dtype) {
    schedule_.storages.push_back({element_count(shape), dtype});
    return View::dense(shape, order, schedule_.storages.size() - 1);
  }

  View view_of(Id id) {
    std::optional<View>& view = views_[id];
    if (view) return *view;
    const Value& value = graph_.values[id];
    view = allocate(value.shape, row_major(value.shape.size()), value.dtype);
    schedule_.storages.back().constant = value.constant;
    return *view;
  }

  DType stored_dtype(Id id) {
    const std::size_t storage = view_of(id).storage;
    return schedule_.storages[storage].dtype;
  }

  View add_task(Task::Work work, std::vector<View> inputs, const View& output) {
    schedule_.tasks.push_back({name_, output.shape, std::move(work), std::move(inputs), output});
    return output;
  }

  // Walks the output in the order of its memory.
  View add_chain(const builtin::Chain& chain, std::vector<View> inputs, const View& output) {
    add_task(chain, std::move(inputs), output);
    Task& task = schedule_.tasks.back();
    const Order order = output.order();
    const auto reorder = [&](View& view) {
      view.strides = in_order(view.broadcast(output.shape).strides, order);
      view.shape = in_order(output.shape, order);
    };
    std::ranges::for_each(task.inputs, reorder);
    reorder(task.output);
    return output;
  }

  // Later readers get the copy too, so that the original can go.
  View made_dense(Id id, const Order& order, std::optional<DType> dtype = {}) {
    View view = view_of(id);
    const DType own = stored_dtype(id);
    if (view.is_dense_in(order) && dtype.value_or(own) == own) return view;
    const View copy = add_chain({}, {view}, allocate(view.shape, order, dtype.value_or(own)));
    if (dtype.value_or(own) == own && !graph_.values[id].constant) views_[id] = copy;
    return copy;
  }

  [[nodiscard]] Order usual_order(const Node& node) const {
    const std::size_t rank = result_of(node).shape.size();
    return rank == 4 && !is_output(node.output) ? order_of(layout_) : row_major(rank);
  }

  // That of the largest computed input that has all the result's axes.
  Order inherited_order(const Node& node) {
    const Shape& shape = result_of(node).shape;
    std::optional<View> leader;
    for (const Id input : node.inputs) {
      const View view = view_of(input);
      const bool is_whole = node.as<Map>() == nullptr || view.shape == shape;
      if (is_whole && !view.repeats() && !graph_.values[input].constant &&
          (!leader || element_count(view.shape) > element_count(leader->shape)))
        leader = view;
    }
    return leader && !is_output(node.output) ? leader->order() : usual_order(node);
  }

  // Kernels read either layout, which spares a copy at the model's input.
  Layout readable_layout(Id image) {
    const View view = view_of(image);
    const bool is_planar = !view.is_dense_in(order_of(layout_)) && view.is_dense_in(row_major(4));
    return is_planar ? Layout::nchw : layout_;
  }

  conv::Problem problem_of(const Convolve& convolve, const Node& node) {
    const Value& weights = graph_.values[node.inputs[conv::kWeights]];
    const DType dtype = result_of(node).dtype;
    Shape input = graph_.values[node.inputs[conv::kInput]].shape;
    if (convolve.is_product) input = {1, input.back(), 1, element_count(input) / input.back()};
    Conv2dOptions options = convolve.options;
    options.precision = precision_;
    conv::Problem problem = conv::validate_conv(
        {{input, dtype},
         {weights.shape, weights.constant ? dtype : stored_dtype(node.inputs[conv::kWeights])}},
        options);
    problem.bias_dtype = stored_dtype(node.inputs[conv::kBias]);
    problem.has_residual = node.inputs.size() > conv::kResidual;
    problem.input_layout = problem.output_layout = convolve.is_product ? Layout::nhwc : layout_;
    if (convolve.is_product || problem.groups > 1) return problem;
    problem.input_layout = readable_layout(node.inputs[conv::kInput]);
    const bool is_same_either_way = problem.filters == 1 || problem.pixels() == problem.batch;
    if (is_output(node.output) && !problem.has_residual && !is_same_either_way)
      problem.output_layout = Layout::nchw;
    return problem;
  }

  View place(const Convolve& convolve, const Node& node) {
    const conv::Problem problem = problem_of(convolve, node);
    const Value& result = result_of(node);
    const auto order = [&](Layout layout) {
      return convolve.is_product ? row_major(result.shape.size()) : order_of(layout);
    };
    std::vector inputs{
        made_dense(node.inputs[conv::kInput], order(problem.input_layout), result.dtype),
        made_dense(node.inputs[conv::kWeights], row_major(4)),
        made_dense(node.inputs[conv::kBias], row_major(1))};
    if (problem.has_residual)
      inputs.push_back(
          made_dense(node.inputs[conv::kResidual], order(problem.output_layout), result.dtype));
    return add_task(problem, std::move(inputs),
                    allocate(result.shape, order(problem.output_layout), result.dtype));
  }

  View place(const Map& map, const Node& node) {
    std::vector<View> inputs;
    inputs.reserve(node.inputs.size());
    for (const Id input : node.inputs) inputs.push_back(view_of(input));
    return add_chain(map.chain, std::move(inputs),
                     allocate(result_of(node).shape, inherited_order(node), result_of(node).dtype));
  }

  View place(const Index& index, const Node& node) {
    return view_of(node.inputs[0]).indexed(index, result_of(node).shape);
  }

  View place(const Reshape& /*reshape*/, const Node& node) {
    const View input = view_of(node.inputs[0]);
    const Value& result = result_of(node);
    if (const std::optional<View> same = input.reshaped(result.shape)) return *same;
    const View output = allocate(result.shape, usual_order(node), result.dtype);
    const std::optional<View> filled = output.reshaped(input.shape);
    add_chain({}, {input}, filled.value_or(View::dense(input.shape, output.storage)));
    return filled ? output : View::dense(result.shape, output.storage);
  }

  View place(const Concat& concat, const Node& node) {
    View output = allocate(result_of(node).shape, inherited_order(node), result_of(node).dtype);
    for (View part = output; const Id input : node.inputs) {
      part.shape = graph_.values[input].shape;
      add_chain({}, {view_of(input)}, part);
      part.offset += part.shape[concat.axis] * part.strides[concat.axis];
    }
    return output;
  }

  View place(const Pool& pool, const Node& node) {
    const Layout layout = readable_layout(node.inputs[0]);
    const Value& result = result_of(node);
    const std::int64_t channels = layout == Layout::nhwc ? result.shape[1] : 1;
    const View input = made_dense(node.inputs[0], order_of(layout));
    return add_task(Task::Pooling{pool, result.shape[0] * result.shape[1] / channels, channels},
                    {input}, allocate(result.shape, order_of(layout), result.dtype));
  }

  View place(const Reduce& reduce, const Node& node) {
    const Shape& shape = graph_.values[node.inputs[0]].shape;
    Order order = view_of(node.inputs[0]).order();
    if (!around(shape, order, reduce.axes)) {
      std::ranges::stable_partition(
          order, [&](std::size_t axis) { return std::ranges::count(reduce.axes, axis) == 0; });
    }
    std::vector inputs{made_dense(node.inputs[0], order)};
    for (const Id centres : std::span(node.inputs).subspan(1))
      inputs.push_back(made_dense(centres, order, DType::float32));
    Task::Reducing stage{{reduce.combining, reduce.term},
                         around(shape, order, reduce.axes).value_or(builtin::Middle()),
                         0};
    while ((stage.parts = parts_for(stage.shape.length)) > 1) {
      const Shape partial{stage.shape.outer, stage.parts, stage.shape.inner};
      inputs = {add_task(stage, inputs, allocate(partial, row_major(3), DType::float32))};
      stage.shape.length = stage.parts;
      stage.reduction.term = builtin::Reduction::Term::plain;
    }
    stage.reduction.divisor = reduce.divisor;
    return add_task(stage, inputs, allocate(result_of(node).shape, order, result_of(node).dtype));
  }

  View place(const Resample& resample, const Node& node) {
    const Order order = view_of(node.inputs[0]).order();
    const View input = made_dense(node.inputs[0], order);
    const View output = allocate(result_of(node).shape, order, result_of(node).dtype);
    const std::int64_t inner = output.strides[resample.axis];
    const builtin::Middle shape{element_count(output.shape) / output.shape[resample.axis] / inner,
                                input.shape[resample.axis], inner};
    return add_task(Task::Resampling{shape, static_cast<float>(resample.fill)},
                    {input, view_of(node.inputs[1]), view_of(node.inputs[2])}, output);
  }

  // The temporary that holds it becomes the output, if it lies just so.
  void place_output(const Graph::Port& output) {
    const Value& value = graph_.values[output.value];
    const plan::Slot slot = schedule_.inputs.size() + schedule_.outputs.size();
    schedule_.outputs.push_back({output.name, value.shape, output.dtype, slot});
    if (value.dtype != storage_dtype(value.dtype))
      schedule_.outputs.back().constant = value.constant;
    if (value.dtype != storage_dtype(value.dtype) || element_count(value.shape) == 0) return;

    name_ = output.name;
    View view = view_of(output.value);
    const Order order = row_major(value.shape.size());
    if (const Storage& storage = schedule_.storages[view.storage];
        !storage.is_temporary() || storage.dtype != output.dtype || !view.is_dense_in(order) ||
        storage.size != element_count(value.shape))
      view = add_chain({}, {view}, allocate(value.shape, order, output.dtype));
    schedule_.storages[view.storage].port = slot;
  }

  const Graph& graph_;
  Layout layout_;
  Precision precision_;
  Schedule schedule_;
  std::vector<std::optional<View>> views_;  // By value.
  std::string name_;                        // Of the tasks to come.
};

}  // namespace

Schedule assign_layouts(const Graph& graph, Layout layout, Precision precision) {
  return Placer(graph, layout, precision).run();
}

}  // namespace sporkle::model
