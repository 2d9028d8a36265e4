// The part of assign_layouts that turns Attention nodes into problems.
#pragma once

#include "graph/passes/layer_placer.hpp"

namespace sporkle::model {

/// Writes the tasks of all layers, attention among them.
class AttentionPlacer : protected LayerPlacer {
 protected:
  using LayerPlacer::LayerPlacer;
  using LayerPlacer::place;

  /// Reads the operands where they lie, if it can, and lays the result out for its readers.
  View place(const Attention& how, const Node& node);

 private:
  attention::Problem form_of(const Attention& how, const Node& node);
};

}  // namespace sporkle::model
