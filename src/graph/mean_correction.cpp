// The part of Builder that finds the means that a model spells out, and their rounding errors.

#include "graph/builder.hpp"
#include "graph/view.hpp"

namespace sporkle::model {
namespace {

// Whether a Map of one function divides its first input by `count`, as nearly as float32 can.
bool divides_by(const Graph& graph, const Node& node, const Dim& count) {
  const std::string_view function = node.as<Map>()->function();
  if ((function != "divide" && function != "multiply") ||
      graph.values[node.output()].shape != graph.values[node.inputs[0]].shape)
    return false;
  const Value& operand = graph.values[node.argument(1)];
  if (!operand.is_known() || product_of(operand.shape) != 1) return false;
  const Dim given = cast_element(operand.element(0), DType::float32);
  Element wanted{count, DType::int64};
  if (function == "multiply") {
    wanted = {
        apply_function(*find_host_function("divide"), {{1, DType::int64}, wanted}, DType::float64),
        DType::float64};
  }
  const Dim rounded = cast_element(wanted, DType::float32);
  return given.hint() == rounded.hint() && guard_equal(given, rounded);
}

}  // namespace

void Builder::trace_sum(const Node& node) {
  if (const auto* const reduce = node.as<Reduce>()) {
    if (reduce->term == Reduce::Term::plain && reduce->combining == Reduce::Combining::sum) {
      SumTrace& trace = sums_.emplace(node.output(), SumTrace{node}).first->second;
      if (reduce->divisor != 1) trace.mean = node.output();
    }
    return;
  }
  constexpr std::size_t kMostViews = 8;
  const auto found = sums_.find(node.inputs.front());
  if (found == sums_.end() || found->second.views.size() == kMostViews) return;
  SumTrace trace = found->second;
  const Dims terms = in_order(shape(trace.sum.inputs.front()), trace.sum.as<Reduce>()->axes);
  const Map* const map = node.as<Map>();
  if (node.is_view() || (map != nullptr && map->chain.links.empty() && !map->must_round)) {
    trace.views.push_back(node);
  } else if (map != nullptr && !trace.mean && divides_by(graph_, node, product_of(terms))) {
    trace.scaling = node;
    trace.mean = node.output();
  } else {
    return;
  }
  sums_.emplace(node.output(), std::move(trace));
}

std::optional<Id> Builder::correction_of(Id x) {
  const auto found = sums_.find(x);
  if (found == sums_.end()) return std::nullopt;
  const auto& [sum, scaling, first_mean, views] = found->second;
  if (!first_mean) return std::nullopt;
  if (!corrections_.contains(*first_mean)) {
    const Id centre =
        scaling ? map(scaling->as<Map>()->function(), {sum.output(), scaling->argument(1)})
                : sum.output();
    corrections_[*first_mean] =
        mean(sum.inputs.front(), sum.as<Reduce>()->axes, Reduce::Term::deviation,
             {reshape(centre, shape(sum.output()))});
  }
  Id correction = corrections_.at(*first_mean);
  for (const Node& view : views)
    correction = emit(view.operation, {correction}, shape(view.output()), DType::float32);
  return correction;
}

}  // namespace sporkle::model
