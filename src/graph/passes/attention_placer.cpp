#include "graph/passes/attention_placer.hpp"

#include <algorithm>
#include <cmath>

namespace sporkle::model {
namespace {

// Whether the first run of views of that value needs no copy, and ends in a dense one.
bool ends_dense(const Graph& graph, Id id, View view) {
  for (const Node& reader : graph.nodes) {
    if (!reader.is_view() || reader.inputs[0] != id) continue;
    id = reader.output();
    const Dims& shape = graph.values[id].shape;
    const auto* const index = reader.as<Index>();
    std::optional<View> next =
        index != nullptr ? view.indexed(*index, shape) : view.reshaped(shape);
    if (!next) return false;
    view = *std::move(next);
  }
  return view.is_dense_in(row_major(view.shape.size()));
}

bool attention_reads(plan::Slot slot, const View& view) {
  const bool has_dense_rows = view.shape.back() == 1 || view.strides.back() == 1;
  return (slot >= attention::kMasks || has_dense_rows) &&
         std::ranges::none_of(view.strides,
                              [](const Dim& stride) { return guard_less(stride, 0); });
}

// The order of the result in which the views that follow it, such as those that join its heads,
// need no copy. The queries' axis moves outwards, past one batch axis after another.
Order attention_order(const Graph& graph, const Node& node) {
  const Dims& shape = graph.values[node.output()].shape;
  Order order = row_major(shape.size());
  for (std::size_t place = shape.size() - 2;; --place) {
    if (ends_dense(graph, node.output(), View::dense(shape, order))) return order;
    if (place == 0) return row_major(shape.size());
    std::swap(order[place], order[place - 1]);
  }
}

// The views are the node's inputs and then its output. Empty if their batches need more axes than
// the kernels have.
std::optional<Task::Attending> attending(const attention::Problem& form, std::vector<View> views) {
  using attention::kOutput;
  const Dims result = views.back().shape;
  const Dims keys = views[attention::kKeys].shape;
  Task::Attending task{.form = form};
  std::vector<View*> batches;
  std::vector<Dims> matrices;  // The strides of a row and a column.
  for (View& view : views) {
    matrices.push_back({view.shape.end()[-2] == 1 ? 0 : view.strides.end()[-2],
                        view.shape.back() == 1 ? 0 : view.strides.back()});
    view.shape.resize(result.size() - 2);
    view.strides.resize(result.size() - 2);
    view = view.broadcast({result.begin(), result.end() - 2});
    batches.push_back(&view);
  }
  join_axes(batches);

  // Where there is one query, the heads that share their keys take the place of the queries.
  Dim queries = result.end()[-2];
  const auto is_shared = [&](plan::Slot slot) { return views[slot].strides.back() == 0; };
  if (queries == 1 && !views.back().shape.empty() && is_shared(attention::kKeys) &&
      is_shared(attention::kValues)) {
    queries = views.back().shape.back();
    for (std::size_t slot = 0; View& view : views) {
      if (slot != attention::kKeys && slot != attention::kValues)
        matrices[slot][0] = view.strides.back();
      view.shape.pop_back();
      view.strides.pop_back();
      ++slot;
    }
  }
  if (views.back().shape.size() > attention::kBatchAxes) return std::nullopt;

  const std::size_t missing = attention::kBatchAxes - views.back().shape.size();
  task.extents = views.back().shape;
  task.extents.insert(task.extents.begin(), missing, 1);
  task.extents.insert(task.extents.end(), {queries, keys.end()[-2], keys.back(), result.back()});
  for (std::size_t index = 0; index < views.size(); ++index) {
    Dims& own = task.strides.at(index + 1 == views.size() ? kOutput : index);
    own = {views[index].offset};
    own.insert(own.end(), missing, 0);
    own.insert(own.end(), views[index].strides.begin(), views[index].strides.end());
    own.insert(own.end(), matrices[index].begin(), matrices[index].end());
  }
  return task;
}

// The guard for heads that may have overflowed float16. It keeps the NaN that shows that, so that
// the call is run again in float32.
attention::Guard guard_for_narrow_heads(const Attention& how) {
  using enum attention::Guard;
  const auto is_finite = [](const attention::Mask& mask) {
    return mask.kind != attention::Mask::Kind::bias && std::isfinite(mask.fill);
  };
  const bool has_no_blind_rows = how.masks.size() <= 1 && std::ranges::all_of(how.masks, is_finite);
  return how.guard == none || has_no_blind_rows ? none : blind_rows;
}

}  // namespace

attention::Problem AttentionPlacer::form_of(const Attention& how, const Node& node) {
  constexpr std::int64_t kFewQueries = 8;  // They would not repay converting a cache.
  const Value& result = result_of(node);
  attention::Problem form{.scale = how.scale,
                          .guard = how.guard,
                          .dtype = result.dtype,
                          .key_dtype = result.dtype,
                          .precision = precision_of(node)};
  const DType keys = stored_dtype(node.inputs[attention::kKeys]);
  if (result.shape.end()[-2].hint() <= kFewQueries &&
      keys == stored_dtype(node.inputs[attention::kValues]))
    form.key_dtype = keys;
  for (std::size_t number = 0; number < how.masks.size(); ++number) {
    form.masks.at(number) = how.masks[number];
    form.masks.at(number).dtype = stored_dtype(node.inputs[attention::kMasks + number]);
  }
  const auto was_narrowed = [this](Id id) {
    return stored_dtype(id) == DType::float16 &&
           schedule_.storages[view_of(id).storage].is_temporary();
  };
  if (form.dtype == DType::float16 ||
      std::ranges::any_of(std::span(node.inputs).first(attention::kValues), was_narrowed))
    form.guard = guard_for_narrow_heads(how);
  return form;
}

View AttentionPlacer::place(const Attention& how, const Node& node) {
  const attention::Problem form = form_of(how, node);
  const Value& result = result_of(node);
  const Order plain = row_major(result.shape.size());
  std::vector<View> views;
  for (plan::Slot slot = 0; const Id id : node.inputs) {
    const DType dtype = form.dtype_of(slot);
    const bool suits = stored_dtype(id) == dtype && attention_reads(slot, view_of(id));
    views.push_back(suits ? view_of(id) : made_dense(id, plain, dtype));
    ++slot;
  }
  views.push_back(allocate(result.shape, attention_order(graph_, node), result.dtype));
  if (!attending(form, views)) {  // Dense operands that have the whole batch need only one axis.
    views.back() = View::dense(result.shape, views.back().storage);
    for (plan::Slot slot = 0; slot < node.inputs.size(); ++slot) {
      Dims whole = result.shape;
      std::copy(views[slot].shape.end() - 2, views[slot].shape.end(), whole.end() - 2);
      views[slot] = add_chain({}, {views[slot]}, allocate(whole, plain, form.dtype_of(slot)));
    }
  }
  const Task::Attending task = engaged(attending(form, views));
  for (View& view : views) view.offset = 0;
  return add_layer(task, {views.begin(), views.end() - 1}, views.back());
}

}  // namespace sporkle::model
