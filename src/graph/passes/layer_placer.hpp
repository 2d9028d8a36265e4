// The part of assign_layouts that turns convolutions and products into problems.
#pragma once

#include "graph/passes/task_writer.hpp"

namespace sporkle::model {

/// Writes the tasks of layers. Each `place` returns the view of the node's result.
class LayerPlacer : protected TaskWriter {
 protected:
  LayerPlacer(const Graph& graph, Layout layout, Precision precision)
      : TaskWriter(graph, layout), precision_(precision) {}

  View place(const Convolve& convolve, const Node& node);
  View place(const ConvolveCodes& layer, const Node& node);
  View place(const Multiply& multiply, const Node& node);

  [[nodiscard]] Precision precision_of(const Node& layer) const {
    return layer.is_exact_layer() ? Precision::strict : precision_;
  }
  View add_layer(decltype(Task::Layer::problem) problem, std::vector<View> inputs,
                 const View& output);
  /// Matrices that a product can read where they lie: from the start of a binding, forwards, and
  /// with their rows or their columns dense.
  View matrices(Id id, DType dtype);
  /// Whether a view of it swaps its heads and its rows, as attention does before it joins them.
  [[nodiscard]] bool is_interleaved_later(Id id) const;

 private:
  /// The problem has the shapes and the two dtypes, and nothing that was fused.
  [[nodiscard]] Task::Convolving plain_problem_of(const Convolve& convolve, const Node& node,
                                                  const Shape& weights, DType dtype,
                                                  DType weight_dtype) const;
  Task::Convolving problem_of(const Convolve& convolve, const Node& node);

  Precision precision_;
};

}  // namespace sporkle::model
