#include "graph/passes/task_writer.hpp"

#include <algorithm>
#include <utility>

namespace sporkle::model {

bool TaskWriter::is_output(Id id) const {
  return std::ranges::count(graph_.outputs, id, &Graph::Port::value) > 0;
}

View TaskWriter::view_of(Id id) {
  std::optional<View>& view = views_[id];
  if (view) return *view;
  const Value& value = graph_.values[id];
  view = allocate(value.shape, row_major(value.shape.size()), value.dtype);
  schedule_.storages.back().constant = value.constant;
  schedule_.storages.back().formula = value.formula;
  return *view;
}

DType TaskWriter::stored_dtype(Id id) {
  const std::size_t storage = view_of(id).storage;
  return schedule_.storages[storage].dtype;
}

Layout TaskWriter::readable_layout(Id image) {
  const View view = view_of(image);
  const bool is_planar = !view.is_dense_in(order_of(layout_)) && view.is_dense_in(row_major(4));
  return is_planar ? Layout::nchw : layout_;
}

View TaskWriter::allocate(const Dims& shape, const Order& order, DType dtype) {
  schedule_.storages.push_back({product_of(shape), dtype});
  return View::dense(shape, order, schedule_.storages.size() - 1);
}

View TaskWriter::add_task(Task::Work work, std::vector<View> inputs, const View& output) {
  schedule_.tasks.push_back({name_, output.shape, std::move(work), std::move(inputs), {output}});
  return output;
}

View TaskWriter::add_chain(const builtin::Chain& chain, std::vector<View> inputs,
                           const View& output) {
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

View TaskWriter::made_dense(Id id, const Order& order, std::optional<DType> dtype) {
  View view = view_of(id);
  const DType own = stored_dtype(id);
  if (view.is_dense_in(order) && dtype.value_or(own) == own) return view;
  const View copy = add_chain({}, {view}, allocate(view.shape, order, dtype.value_or(own)));
  if (dtype.value_or(own) == own && !graph_.values[id].constant) views_[id] = copy;
  return copy;
}

TaskWriter::Sliced TaskWriter::to_read(Id id, const Order& order, bool takes_slices,
                                       std::optional<DType> dtype) {
  const View view = view_of(id);
  if (takes_slices && dtype.value_or(stored_dtype(id)) == stored_dtype(id)) {
    if (const std::optional<linalg::Slice> slice = view.slice_in(order)) return {view, *slice};
  }
  return {made_dense(id, order, dtype)};
}

std::optional<View> TaskWriter::home_of(Id id) {
  const auto found = joins_.homes.find(id);
  if (found == joins_.homes.end()) return std::nullopt;
  const auto& [whole, axis, first] = found->second;
  View view = joined(whole, joins_.orders.at(whole));
  view.offset = view.offset + first * view.strides[axis];
  view.shape = graph_.values[id].shape;
  return view;
}

View TaskWriter::move_in(Id id, const View& home) {
  moved_in_.emplace(id, home);
  return home;
}

bool TaskWriter::is_written_at(Id id, const View& place) const {
  const auto found = moved_in_.find(id);
  return found != moved_in_.end() && found->second.storage == place.storage &&
         found->second.offset == place.offset;
}

View TaskWriter::room_for(Id id, const Order& order) {
  const std::optional<View> home = home_of(id);
  return home ? move_in(id, *home)
              : allocate(graph_.values[id].shape, order, graph_.values[id].dtype);
}

TaskWriter::Sliced TaskWriter::to_write(Id id, const Order& order, bool takes_slices) {
  const std::optional<View> home = takes_slices ? home_of(id) : std::nullopt;
  const std::optional<linalg::Slice> slice = home ? home->slice_in(order) : std::nullopt;
  if (home && slice) return {move_in(id, *home), *slice};
  return {allocate(graph_.values[id].shape, order, graph_.values[id].dtype)};
}

View TaskWriter::joined(Id id, const Order& order) {
  if (!joined_.contains(id)) {
    const auto known = joins_.orders.find(id);
    const View room = room_for(id, known != joins_.orders.end() ? known->second : order);
    joined_.emplace(id, room);
  }
  return joined_.at(id);
}

}  // namespace sporkle::model
