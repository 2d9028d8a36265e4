#include "graph/passes/layer_placer.hpp"

#include <algorithm>
#include <array>

#include "core/shape.hpp"
#include "device/device.hpp"
#include "ops/conv/validate.hpp"

namespace sporkle::model {
namespace {

constexpr std::array<std::size_t, 4> kInterleaved{0, 2, 1, 3};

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

}  // namespace

View LayerPlacer::add_layer(decltype(Task::Layer::problem) problem, std::vector<View> inputs,
                            const View& output) {
  std::vector<std::size_t>& layers = schedule_.layers;
  const auto equal = std::ranges::find_if(
      layers, [&](std::size_t task) { return schedule_.tasks[task].layer()->problem == problem; });
  const auto number = static_cast<std::size_t>(equal - layers.begin());
  if (number == layers.size()) layers.push_back(schedule_.tasks.size());
  return add_task(Task::Layer{std::move(problem), number}, std::move(inputs), output);
}

Task::Convolving LayerPlacer::plain_problem_of(const Convolve& convolve, const Node& node,
                                               const Shape& weights, DType dtype,
                                               DType weight_dtype) const {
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
  request.weights = {weights, weight_dtype};
  task.form = conv::validate_conv(request, options);
  return task;
}

Task::Convolving LayerPlacer::problem_of(const Convolve& convolve, const Node& node) {
  const Value& weights = graph_.values[node.inputs[conv::kWeights]];
  const DType dtype = result_of(node).dtype;
  Task::Convolving task =
      plain_problem_of(convolve, node, hints_of(weights.shape), dtype,
                       weights.constant ? dtype : stored_dtype(node.inputs[conv::kWeights]));
  conv::Problem& problem = task.form;
  problem.bias_dtype = stored_dtype(node.inputs[conv::kBias]);
  problem.is_exact = convolve.is_exact;
  problem.shuffle = convolve.shuffle;
  problem.tail = convolve.tail;
  problem.has_residual = node.inputs.size() > conv::kResidual + (problem.tail.has_operand ? 1 : 0);
  problem.input_layout = problem.output_layout = convolve.is_product ? Layout::nhwc : layout_;
  if (convolve.is_product || problem.groups > 1) return task;
  problem.input_layout = readable_layout(node.inputs[conv::kInput]);
  const bool is_same_either_way =
      problem.filters == 1 || (task.y.output == 1 && task.x.output == 1);
  const bool is_bound_to_layout = node.inputs.size() > conv::kResidual ||
                                  problem.shuffle.phases() > 1 || !convolve.order.empty();
  if (is_output(node.output()) && !is_bound_to_layout && !is_same_either_way)
    problem.output_layout = Layout::nchw;
  return task;
}

View LayerPlacer::place(const Convolve& convolve, const Node& node) {
  Task::Convolving task = problem_of(convolve, node);
  conv::Problem& problem = task.form;
  const Value& result = result_of(node);
  const auto takes_slices = [&](Layout layout) {
    return layout == Layout::nhwc && is_storage(result.dtype);
  };
  const Order order = problem.output_layout == Layout::nhwc
                          ? filters_last(convolve, result.shape.size())
                          : row_major(4);
  const auto read = [&](Id id, const Order& own, Layout layout, linalg::Slice& slice) {
    const Sliced tensor = to_read(id, own, takes_slices(layout), result.dtype);
    slice = tensor.slice;
    return tensor.from_start();
  };

  const Id image = node.inputs[conv::kInput];
  std::vector inputs{read(image,
                          convolve.is_product ? row_major(graph_.values[image].shape.size())
                                              : order_of(problem.input_layout),
                          problem.input_layout, problem.input_slice),
                     made_dense(node.inputs[conv::kWeights], row_major(4)),
                     made_dense(node.inputs[conv::kBias], row_major(1))};
  if (problem.has_residual) {
    inputs.push_back(
        read(node.inputs[conv::kResidual], order, problem.output_layout, problem.residual_slice));
  }
  if (problem.tail.has_operand) {  // It also stands in for a residual that is absent.
    inputs.resize(conv::kResidual + 2,
                  read(node.inputs.back(), order, problem.output_layout, problem.operand_slice));
  }
  const Sliced output = to_write(node.output(), order, takes_slices(problem.output_layout));
  problem.output_slice = output.slice;
  add_layer(task, std::move(inputs), output.from_start());
  return output.view;
}

View LayerPlacer::place(const ConvolveCodes& layer, const Node& node) {
  ensure(node.inputs.size() > conv::kResidual, "every integer layer has been given its epilogue");
  const Dims& weights = graph_.values[node.inputs[conv::kWeights]].shape;
  Task::Convolving task =
      plain_problem_of(layer.geometry, node, hints_of(in_order(weights, {0, 3, 1, 2})),
                       DType::float32, DType::float32);
  conv::Problem& problem = task.form;
  problem.dtype = problem.weight_dtype = DType::int8;
  problem.bias_dtype = DType::int32;
  problem.precision = Precision::strict;
  problem.input_layout = problem.output_layout = Layout::nhwc;
  problem.has_residual = node.inputs.size() > conv::kResidual + 1;
  problem.integers = layer.form;

  const Value& result = result_of(node);
  const Order order = filters_last(layer.geometry, result.shape.size());
  std::vector inputs{made_dense(node.inputs[conv::kInput], order),
                     view_of(node.inputs[conv::kWeights]), view_of(node.inputs[conv::kBias])};
  if (problem.has_residual) inputs.push_back(made_dense(node.inputs[conv::kResidual], order));
  // The levels also stand in for a residual that is absent.
  inputs.resize(conv::kResidual + 2, view_of(node.inputs.back()));
  return add_layer(task, std::move(inputs), allocate(result.shape, order, result.dtype));
}

View LayerPlacer::matrices(Id id, DType dtype) {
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

bool LayerPlacer::is_interleaved_later(Id id) const {
  return std::ranges::any_of(graph_.nodes, [&](const Node& reader) {
    const auto* const index = reader.as<Index>();
    return index != nullptr && reader.inputs[0] == id &&
           std::ranges::equal(index->axes, kInterleaved, {}, &Index::Axis::source);
  });
}

View LayerPlacer::place(const Multiply& /*multiply*/, const Node& node) {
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
  const Order order = task.form.interleaves_output ? Order(kInterleaved.begin(), kInterleaved.end())
                                                   : row_major(rank);
  return add_layer(task, {operands[0], operands[1]}, allocate(result.shape, order, result.dtype));
}

}  // namespace sporkle::model
