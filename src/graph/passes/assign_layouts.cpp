#include <algorithm>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "graph/composites.hpp"
#include "graph/passes/attention_placer.hpp"
#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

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

class Placer : AttentionPlacer {
 public:
  Placer(const Graph& graph, Layout layout, Precision precision, bool is_survey = false)
      : AttentionPlacer(graph, layout, precision), is_survey_(is_survey) {
    for (const Node& node : graph.nodes) {
      if (node.as<Reshape>() != nullptr) reshapes_.emplace(node.inputs[0], node.output());
      if (const auto* const layer = node.as<ConvolveCodes>()) {
        for (const Id input : node.inputs)
          code_orders_.emplace(input, filters_last(layer->geometry, result_of(node).shape.size()));
      }
    }
  }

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
  using AttentionPlacer::place;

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

  // Bytes are slow to move, so codes are made in the order in which an integer layer reads them.
  Order order_for(const Node& map) {
    const auto found = code_orders_.find(map.output());
    return found != code_orders_.end() ? found->second : inherited_order(map);
  }

  View place(const Map& map, const Node& node) {
    std::vector<View> inputs;
    inputs.reserve(node.inputs.size());
    for (const Id input : node.inputs) inputs.push_back(view_of(input));
    if (const std::optional<View> home = reshaped_home_of(node.output()))
      return add_chain(map.chain, std::move(inputs), *home);
    return add_chain(map.chain, std::move(inputs), room_for(node.output(), order_for(node)));
  }

  // A value can be made in the home of its reshape, as a rotated key is in a decoder's cache.
  std::optional<View> reshaped_home_of(Id id) {
    if (joins_.homes.contains(id)) return std::nullopt;
    const auto [first, last] = reshapes_.equal_range(id);
    for (const auto& [input, reshaped] : std::ranges::subrange(first, last)) {
      if (graph_.values[reshaped].dtype != graph_.values[id].dtype) continue;
      const std::optional<View> home = home_of(reshaped);
      const std::optional<View> own = home ? home->reshaped(graph_.values[id].shape) : std::nullopt;
      if (!home || !own) continue;
      move_in(reshaped, *home);
      return own;
    }
    return std::nullopt;
  }

  View place(const Index& index, const Node& node) {
    return view_of(node.inputs[0]).indexed(index, result_of(node).shape);
  }

  View place(const Reshape& /*reshape*/, const Node& node) {
    const View input = view_of(node.inputs[0]);
    const Value& result = result_of(node);
    if (const std::optional<View> same = input.reshaped(result.shape)) return *same;
    if (const std::optional<View> home = home_of(node.output())) {
      if (const std::optional<View> filled = home->reshaped(input.shape)) {
        add_chain({}, {input}, *filled);
        return move_in(node.output(), *home);
      }
    }
    const View output = allocate(result.shape, usual_order(node), result.dtype);
    const std::optional<View> filled = output.reshaped(input.shape);
    add_chain({}, {input}, filled.value_or(View::dense(input.shape, output.storage)));
    schedule_.tasks.back().shape = result.shape;
    return filled ? output : View::dense(result.shape, output.storage);
  }

  View place(const Concat& concat, const Node& node) {
    View output = joined(node.output(), inherited_order(node));
    for (View part = output; const Id input : joins_.parts.at(node.output())) {
      part.shape = graph_.values[input].shape;
      if (!is_written_at(input, part)) add_chain({}, {view_of(input)}, part);
      part.offset = part.offset + part.shape[concat.axis] * part.strides[concat.axis];
    }
    return output;
  }

  View place(const Pool& pool, const Node& node) {
    const Layout layout = readable_layout(node.inputs[0]);
    const Value& result = result_of(node);
    const bool is_planar = layout == Layout::nchw;
    const Sliced input = to_read(node.inputs[0], order_of(layout), !is_planar);
    const Sliced output = to_write(node.output(), order_of(layout), !is_planar);
    add_task(Task::Pooling{pool, result.shape[0] * (is_planar ? result.shape[1] : 1),
                           is_planar ? 1 : result.shape[1], input.slice, output.slice},
             {input.from_start()}, output.from_start());
    return output.view;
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
    const bool is_along_pixels = order.size() > 1 && order.end()[-2] == resample.axis;
    const Sliced output = to_write(node.output(), order, is_along_pixels);
    add_task(Task::Resampling{around(input.shape, order, resample.axis), fill, output.slice},
             {input, view_of(node.inputs[1]), view_of(node.inputs[2])}, output.from_start());
    return output.view;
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

  bool is_survey_;  // Its schedule is not used.
  std::map<Id, Order> code_orders_;
  std::multimap<Id, Id> reshapes_;  // By their inputs.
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
