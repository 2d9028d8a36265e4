// The part of Assembler that writes FlexAttention as the two halves of an attention, with its
// subgraphs before and after the softmax.
#include "core/error.hpp"
#include "onnx/assembler.hpp"

namespace sporkle::model {

Registers Assembler::add_flex_attention(const Site& site) {
  const onnx::Node& node = site.node;
  refusals_.check_attributes(node, "prob_mod scale score_mod softmax_precision");
  const auto modified = [&](std::string_view subgraph, Register x) -> Registers {
    if (!node.attributes.contains(subgraph)) return {x};
    Registers results = add_subgraph(site, subgraph, {x});
    if (results.size() != 1)
      fail("the {} node '{}': its {} must have one output", node.type, node.name, subgraph);
    return results;
  };
  onnx::Attributes scale;
  if (node.attributes.contains("scale")) scale.emplace("scale", node.attributes.at("scale"));
  const Register scores = compute(site, "sporkle.AttentionScores", site.inputs, scale);
  const Register probabilities =
      compute(site, "Softmax", modified("score_mod", scores), {{"axis", Shape{-1}}});
  Registers inputs = site.inputs;
  inputs.push_back(modified("prob_mod", probabilities).front());
  return {compute(site, "sporkle.AttentionMix", inputs)};
}

}  // namespace sporkle::model
