#include <algorithm>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "device/device.hpp"
#include "graph/composites.hpp"
#include "graph/passes/passes.hpp"
#include "ops/conv/validate.hpp"

namespace sporkle::model {
namespace {

constexpr std::array<std::size_t, 4> kInterleaved{0, 2, 1, 3};

Order order_of(Layout layout) {
  return layout == Layout::nhwc ? Order{0, 2, 3, 1} : row_major(4);
}

// A dense tensor, seen around those axes. Empty unless they lie side by side.
std::optional<Task::Middle> around(const Dims& shape, const Order& order, const Axes& axes) {
  Task::Middle middle;
  for (const std::size_t axis : order) {
    const bool is_among = std::ranges::count(axes, axis) > 0;
    if (is_among && shape[axis] != 1 && middle.inner != 1) return std::nullopt;
    Dim& outside = middle.length != 1 ? middle.inner : middle.outer;
    Dim& extent = is_among ? middle.length : outside;
    extent = extent * shape[axis];
  }
  return middle;
}

// The same around one axis, which keeps its place even if it has one element.
Task::Middle around(const Dims& shape, const Order& order, std::size_t axis) {
  const auto place = std::ranges::find(order, axis);
  return {product_of(in_order(shape, {order.begin(), place})), shape[axis],
          product_of(in_order(shape, {place + 1, order.end()}))};
}

// The same for any axes: those that lie side by side make a run, and are reduced together. The
// longest goes first, since it leaves the least.
std::vector<Task::Middle> runs_along(Dims shape, const Order& order, const Axes& axes) {
  std::vector<Axes> runs(1);
  for (const std::size_t axis : order) {
    if (shape[axis] == 1) continue;
    if (std::ranges::count(axes, axis) > 0) {
      runs.back().push_back(axis);
    } else if (!runs.back().empty()) {
      runs.emplace_back();
    }
  }
  if (runs.size() > 1 && runs.back().empty()) runs.pop_back();
  std::ranges::stable_sort(runs, std::greater(), [&](const Axes& run) {
    return product_of(in_order(shape, run)).hint();
  });
  std::vector<Task::Middle> middles;
  for (const Axes& run : runs) {
    middles.push_back(around(shape, order, run).value_or(Task::Middle()));
    for (const std::size_t axis : run) shape[axis] = 1;
  }
  return middles;
}

// The batches of a product's two operands, with two axes each. Empty if they need more.
std::optional<std::array<View, 2>> batches_of(std::array<View, 2> operands) {
  for (View& view : operands) {
    view.shape.resize(view.shape.size() - 2);
    view.strides.resize(view.shape.size());
  }
  if (operands[0].shape.size() > 2) join_axes({operands.data(), &operands[1]});
  if (operands[0].shape.size() > 2) return std::nullopt;
  for (View& view : operands) {
    view.shape.insert(view.shape.begin(), 2 - view.shape.size(), 1);
    view.strides.insert(view.strides.begin(), 2 - view.strides.size(), 0);
  }
  return operands;
}

class Placer {
 public:
  Placer(const Graph& graph, Layout layout, Precision precision, bool is_survey = false)
      : graph_(graph),
        layout_(layout),
        precision_(precision),
        is_survey_(is_survey),
        views_(graph.values.size()) {}

  Schedule run() {
    schedule_.symbols = graph_.symbols;
    for (const auto& [name, id, dtype] : graph_.inputs) {
      const Value& value = graph_.values[id];
      views_[id] = allocate(value.shape, row_major(value.shape.size()), dtype);
      schedule_.storages.back().port = schedule_.inputs.size();
      schedule_.inputs.push_back({name, value.shape, dtype, schedule_.inputs.size()});
    }
    for (const Node& node : graph_.nodes) {
      name_ = node.name;
      const auto place = [&](const auto& operation) { return this->place(operation, node); };
      views_[node.output()] = std::visit(place, node.operation);
    }
    for (const Graph::Port& output : graph_.outputs) place_output(output);
    return std::move(schedule_);
  }

  /// The results of the composite nodes whose rows had to be gathered first.
  std::set<Id> scattered_rows;

 private:
  [[nodiscard]] const Value& result_of(const Node& node) const {
    return graph_.values[node.output()];
  }
  [[nodiscard]] Precision precision_of(const Node& layer) const {
    return layer.is_exact_layer() ? Precision::strict : precision_;
  }
  [[nodiscard]] bool is_output(Id id) const {
    return std::ranges::count(graph_.outputs, id, &Graph::Port::value) > 0;
  }

  View allocate(const Dims& shape, const Order& order, DType dtype) {
    schedule_.storages.push_back({product_of(shape), dtype});
    return View::dense(shape, order, schedule_.storages.size() - 1);
  }

  View view_of(Id id) {
    std::optional<View>& view = views_[id];
    if (view) return *view;
    const Value& value = graph_.values[id];
    view = allocate(value.shape, row_major(value.shape.size()), value.dtype);
    schedule_.storages.back().constant = value.constant;
    schedule_.storages.back().formula = value.formula;
    return *view;
  }

  DType stored_dtype(Id id) {
    const std::size_t storage = view_of(id).storage;
    return schedule_.storages[storage].dtype;
  }

  View add_task(Task::Work work, std::vector<View> inputs, const View& output) {
    schedule_.tasks.push_back({name_, output.shape, std::move(work), std::move(inputs), {output}});
    return output;
  }

  View add_layer(decltype(Task::Layer::problem) problem, std::vector<View> inputs,
                 const View& output) {
    std::vector<std::size_t>& layers = schedule_.layers;
    const auto equal = std::ranges::find_if(layers, [&](std::size_t task) {
      return schedule_.tasks[task].layer()->problem == problem;
    });
    const auto number = static_cast<std::size_t>(equal - layers.begin());
    if (number == layers.size()) layers.push_back(schedule_.tasks.size());
    return add_task(Task::Layer{std::move(problem), number}, std::move(inputs), output);
  }

  // Walks the output in the order of its memory.
  View add_chain(const builtin::Chain& chain, std::vector<View> inputs, const View& output) {
    add_task(chain, std::move(inputs), output);
    Task& task = schedule_.tasks.back();
    const Order order = output.order();
    std::vector<View*> views{&task.outputs.front()};
    for (View& input : task.inputs) views.push_back(&input);
    for (View* const view : views) {
      view->strides = in_order(view->broadcast(output.shape).strides, order);
      view->shape = in_order(output.shape, order);
    }
    join_axes(views);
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
    return rank == 4 && !is_output(node.output()) ? order_of(layout_) : row_major(rank);
  }

  // That of the largest computed input that has all the result's axes.
  Order inherited_order(const Node& node) {
    const Dims& shape = result_of(node).shape;
    std::optional<View> leader;
    for (const Id input : node.inputs) {
      const View view = view_of(input);
      const bool is_whole = node.as<Map>() == nullptr || view.shape == shape;
      if (is_whole && !view.repeats() && !graph_.values[input].constant &&
          !graph_.values[input].formula.make &&
          (!leader || product_of(view.shape).hint() > product_of(leader->shape).hint()))
        leader = view;
    }
    return leader && !is_output(node.output()) ? leader->order() : usual_order(node);
  }

  // Kernels read either layout, which spares a copy at the model's input.
  Layout readable_layout(Id image) {
    const View view = view_of(image);
    const bool is_planar = !view.is_dense_in(order_of(layout_)) && view.is_dense_in(row_major(4));
    return is_planar ? Layout::nchw : layout_;
  }

  Task::Convolving problem_of(const Convolve& convolve, const Node& node) {
    const Value& weights = graph_.values[node.inputs[conv::kWeights]];
    const DType dtype = result_of(node).dtype;
    Dims input = graph_.values[node.inputs[conv::kInput]].shape;
    Task::Convolving task{{}, 1, convolve.y, convolve.x};
    if (convolve.is_product) {
      task.x.input = task.x.output = product_of({input.begin(), input.end() - 1});
      input = {1, input.back(), 1, task.x.input};
    }
    task.batch = input[0];
    Conv2dOptions options = convolve.options();
    options.precision = precision_of(node);
    conv::Request request;
    request.input = {hints_of(input), dtype};
    request.weights = {hints_of(weights.shape),
                       weights.constant ? dtype : stored_dtype(node.inputs[conv::kWeights])};
    conv::Problem& problem = task.form = conv::validate_conv(request, options);
    problem.bias_dtype = stored_dtype(node.inputs[conv::kBias]);
    problem.is_exact = convolve.is_exact;
    problem.has_residual = node.inputs.size() > conv::kResidual;
    problem.input_layout = problem.output_layout = convolve.is_product ? Layout::nhwc : layout_;
    if (convolve.is_product || problem.groups > 1) return task;
    problem.input_layout = readable_layout(node.inputs[conv::kInput]);
    const bool is_same_either_way =
        problem.filters == 1 || (task.y.output == 1 && task.x.output == 1);
    if (is_output(node.output()) && !problem.has_residual && !is_same_either_way)
      problem.output_layout = Layout::nchw;
    return task;
  }

  View place(const Convolve& convolve, const Node& node) {
    const Task::Convolving task = problem_of(convolve, node);
    const conv::Problem& problem = task.form;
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
    return add_layer(task, std::move(inputs),
                     allocate(result.shape, order(problem.output_layout), result.dtype));
  }

  // Matrices that a product can read where they lie: from the start of a binding, forwards, and
  // with their rows or their columns dense.
  View matrices(Id id, DType dtype) {
    View view = view_of(id);
    const std::size_t rows = view.shape.size() - 2;
    const auto is_dense = [&](std::size_t axis) {
      return view.shape[axis] == 1 || view.strides[axis] == 1;
    };
    const auto is_backwards = [](const Dim& stride) { return stride.least() < 0; };
    const auto grain = static_cast<std::int64_t>(hal::kBufferGrain / size_of(dtype));
    const View matrix{0, 0, in_order(view.shape, {rows, rows + 1}),
                      in_order(view.strides, {rows, rows + 1})};
    if (stored_dtype(id) == dtype && exact_quotient(view.offset, grain) && !matrix.repeats() &&
        (is_dense(rows) || is_dense(rows + 1)) && std::ranges::none_of(view.strides, is_backwards))
      return view;
    return made_dense(id, row_major(view.shape.size()), dtype);
  }

  // Whether a view of it swaps its heads and its rows, as attention does before it joins them.
  [[nodiscard]] bool is_interleaved_later(Id id) const {
    return std::ranges::any_of(graph_.nodes, [&](const Node& reader) {
      const auto* const index = reader.as<Index>();
      return index != nullptr && reader.inputs[0] == id &&
             std::ranges::equal(index->axes, kInterleaved, {}, &Index::Axis::source);
    });
  }

  View place(const Multiply& /*multiply*/, const Node& node) {
    const Value& result = result_of(node);
    const std::size_t rank = result.shape.size();
    const DType b_dtype = stored_dtype(node.inputs[1]);
    std::array operands{matrices(node.inputs[0], result.dtype), matrices(node.inputs[1], b_dtype)};
    if (!batches_of(operands)) {
      operands = {made_dense(node.inputs[0], row_major(rank), result.dtype),
                  made_dense(node.inputs[1], row_major(rank))};
    }
    const auto batches = batches_of(operands).value_or(operands);
    const Dim depth = operands[0].shape.back();
    Task::Multiplying task{{.interleaves_output = rank == 4 && is_interleaved_later(node.output()),
                            .dtype = result.dtype,
                            .b_dtype = b_dtype,
                            .precision = precision_of(node)},
                           batches.front().shape,
                           batches.front().strides,
                           batches.back().strides};
    task.extents.insert(task.extents.end(), {result.shape[rank - 2], result.shape.back(), depth});
    const auto add_leading = [&](const View& view, matmul::Strides& form, Dims& strides) {
      form.is_transposed = view.shape.back() != 1 && view.strides.back() != 1;
      strides.push_back(view.strides[form.is_transposed ? rank - 1 : rank - 2]);
    };
    add_leading(operands[0], task.form.a, task.a);
    add_leading(operands[1], task.form.b, task.b);
    const Order order = task.form.interleaves_output
                            ? Order(kInterleaved.begin(), kInterleaved.end())
                            : row_major(rank);
    return add_layer(task, {operands[0], operands[1]}, allocate(result.shape, order, result.dtype));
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
      part.offset = part.offset + part.shape[concat.axis] * part.strides[concat.axis];
    }
    return output;
  }

  View place(const Pool& pool, const Node& node) {
    const Layout layout = readable_layout(node.inputs[0]);
    const Value& result = result_of(node);
    const bool is_planar = layout == Layout::nchw;
    const View input = made_dense(node.inputs[0], order_of(layout));
    return add_task(Task::Pooling{pool, result.shape[0] * (is_planar ? result.shape[1] : 1),
                                  is_planar ? 1 : result.shape[1]},
                    {input}, allocate(result.shape, order_of(layout), result.dtype));
  }

  View place(const Reduce& reduce, const Node& node) {
    const Dims& shape = graph_.values[node.inputs[0]].shape;
    Order order = view_of(node.inputs[0]).order();
    if (!around(shape, order, reduce.axes)) order = with_rows_last(order, reduce.axes);
    std::vector inputs{made_dense(node.inputs[0], order)};
    for (const Id centres : std::span(node.inputs).subspan(1))
      inputs.push_back(made_dense(centres, order, DType::float32));
    return add_task(
        Task::Reducing{reduce, around(shape, order, reduce.axes).value_or(Task::Middle())}, inputs,
        allocate(result_of(node).shape, order, result_of(node).dtype));
  }

  View place(const Statistics& statistics, const Node& node) {
    const Order order = view_of(node.inputs[0]).order();
    const View input = made_dense(node.inputs[0], order);
    Order planes{0};
    for (const std::size_t axis : order) planes.push_back(axis + 1);
    return add_task(Task::Summarising{runs_along(input.shape, order, statistics.axes)}, {input},
                    allocate(result_of(node).shape, planes, DType::float32));
  }

  View place_rows(const Node& node, const Axes& axes, const builtin::RowFunction& function) {
    const Value& result = result_of(node);
    const Dims scale =
        node.inputs.size() > 1 ? graph_.values[node.inputs[1]].shape : Dims(result.shape.size(), 1);
    Order order = view_of(node.inputs[0]).order();
    const std::optional<Task::Middle> rows = around(result.shape, order, axes);
    if (!rows || rows->inner != 1 || !cycle_of(scale, result.shape, order)) {
      scattered_rows.insert(node.output());
      // Once it is decomposed, its result will lie as its input does.
      if (is_survey_) return allocate(result.shape, order, result.dtype);
      order = with_rows_last(row_major(order.size()), axes);
    }
    std::vector inputs{made_dense(node.inputs[0], order)};
    for (const Id factor : std::span(node.inputs).subspan(1))
      inputs.push_back(made_dense(factor, order, DType::float32));
    const auto [count, length, inner] = around(result.shape, order, axes).value_or(Task::Middle());
    const auto [period, repeat] = cycle_of(scale, result.shape, order).value_or(Cycle());
    return add_task(Task::AlongRows{function, count, length, period, repeat}, std::move(inputs),
                    allocate(result.shape, order, result.dtype));
  }

  View place(const Softmax& how, const Node& node) {
    using enum builtin::RowFunction::Kind;
    return place_rows(node, how.axes, {.kind = how.takes_log ? log_softmax : softmax});
  }

  View place(const Norm& how, const Node& node) {
    using enum builtin::RowFunction::Kind;
    return place_rows(node, how.axes,
                      {.kind = how.is_centred ? norm : rms_norm,
                       .epsilon = how.epsilon,
                       .has_scale = node.inputs.size() > 1,
                       .has_bias = node.inputs.size() > 2});
  }

  View place(const Resample& resample, const Node& node) {
    const Order order = view_of(node.inputs[0]).order();
    const View input = made_dense(node.inputs[0], order);
    const auto fill = static_cast<float>(real_of(resample.fill.word.hint(), resample.fill.dtype));
    return add_task(Task::Resampling{around(input.shape, order, resample.axis), fill},
                    {input, view_of(node.inputs[1]), view_of(node.inputs[2])},
                    allocate(result_of(node).shape, order, result_of(node).dtype));
  }

  View place(const Gather& gather, const Node& node) {
    const auto dense = [&](Id id) {
      return made_dense(id, row_major(graph_.values[id].shape.size()));
    };
    const View data = dense(node.inputs[0]);
    const View indices = dense(node.inputs[1]);
    const Dims& shape = result_of(node).shape;
    return add_task(Task::Gathering{around(data.shape, row_major(data.shape.size()), gather.axis),
                                    product_of(indices.shape)},
                    {data, indices},
                    allocate(shape, row_major(shape.size()), stored_dtype(node.inputs[0])));
  }

  // Places every output, and gives the first.
  View place(const Launch& launch, const Node& node) {
    const std::size_t arrays = node.inputs.size() - launch.updates;
    std::vector<View> inputs;
    for (const Id id : std::span(node.inputs).first(arrays)) {
      const Value& input = graph_.values[id];
      inputs.push_back(made_dense(id, row_major(input.shape.size()),
                                  is_float(input.dtype) ? DType::float32 : input.dtype));
    }
    std::vector<View> outputs;
    for (const Id id : node.outputs) {
      const Value& result = graph_.values[id];
      const View output = allocate(result.shape, row_major(result.shape.size()), result.dtype);
      if (outputs.size() < launch.updates && product_of(result.shape) != 0)
        add_chain({}, {view_of(node.inputs[arrays + outputs.size()])}, output);
      views_[id] = outputs.emplace_back(output);
    }
    schedule_.tasks.push_back({name_, outputs.front().shape, launch, std::move(inputs), outputs});
    return outputs.front();
  }

  // The temporary that holds it becomes the output, if it lies just so.
  void place_output(const Graph::Port& output) {
    const Value& value = graph_.values[output.value];
    const plan::Slot slot = schedule_.inputs.size() + schedule_.outputs.size();
    schedule_.outputs.push_back({output.name, value.shape, output.dtype, slot});
    if (product_of(value.shape) == 0) return;

    name_ = output.name;
    View view = view_of(output.value);
    const Order order = row_major(value.shape.size());
    if (const Storage& storage = schedule_.storages[view.storage];
        !storage.is_temporary() || storage.dtype != output.dtype || !view.is_dense_in(order) ||
        storage.size != product_of(value.shape))
      view = add_chain({}, {view}, allocate(value.shape, order, output.dtype));
    schedule_.storages[view.storage].port = slot;
  }

  const Graph& graph_;
  Layout layout_;
  Precision precision_;
  bool is_survey_;  // Its schedule is not used.
  Schedule schedule_;
  std::vector<std::optional<View>> views_;  // By value.
  std::string name_;                        // Of the tasks to come.
};

}  // namespace

std::set<Id> find_scattered_rows(const Graph& graph, Layout layout) {
  Placer survey(graph, layout, Precision::strict, true);
  survey.run();
  return std::move(survey.scattered_rows);
}

Schedule assign_layouts(const Graph& graph, Layout layout, Precision precision) {
  return Placer(graph, layout, precision).run();
}

}  // namespace sporkle::model
