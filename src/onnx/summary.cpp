#include "onnx/summary.hpp"

#include <ranges>

#include "core/shape.hpp"

namespace sporkle::model {
namespace {

void count_region(const onnx::Region& region, ModelSummary& summary) {
  const auto count = [&](const Constant& values) {
    summary.parameters += values.size();
    summary.parameter_bytes += byte_count(values.shape(), values.dtype());
  };
  for (const Constant& values : region.initializers | std::views::values) count(values);
  for (const onnx::Node& node : region.nodes) {
    ++summary.operators[node.type];
    for (const onnx::Attribute& attribute : node.attributes | std::views::values) {
      if (const auto* const values = std::get_if<Constant>(&attribute)) count(*values);
      if (const auto* const body = std::get_if<std::shared_ptr<const onnx::Region>>(&attribute))
        count_region(**body, summary);
    }
  }
}

}  // namespace

ModelSummary census_of(const onnx::Document& document) {
  ModelSummary summary;
  summary.inputs = document.inputs;
  summary.outputs = document.outputs;
  summary.metadata = document.metadata;
  summary.opset = document.opset;
  count_region(document, summary);
  for (const onnx::Function& function : document.functions | std::views::values)
    count_region(function.body, summary);
  return summary;
}

}  // namespace sporkle::model
