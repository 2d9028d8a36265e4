// Finds all that a model has and Sporkle lacks. That needs no shapes: only each value's dtype, and
// whether it is known before the model runs.
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/elements.hpp"
#include "core/text.hpp"
#include "onnx/network.hpp"
#include "onnx/operators/operator.hpp"

namespace sporkle::model {
namespace {

class Survey {
 public:
  explicit Survey(Network& network) : network_(network) {}

  /// Gives a list of what is refused, which is empty if nothing is.
  std::string run() {
    find_parameters();
    for (const auto& [name, foreign] : network_.foreign) {
      if (read_.contains(name)) refuse(fmt::format("a value that is {}", foreign.type), name);
    }
    for (const onnx::Node& node : network_.nodes) examine(node);
    return report();
  }

 private:
  void refuse(const std::string& what, const std::string& where) {
    refusals_[what].push_back(fmt::format("'{}'", where));
  }

  void find_parameters() {
    std::set<std::string> deciding;
    for (const ModelPort& output : network_.outputs) read_.insert(output.name);
    for (const onnx::Node& node : network_.nodes | std::views::reverse) {
      read_.insert(node.inputs.begin(), node.inputs.end());
      const Operator* const known = find_operator(node.type);
      if (known == nullptr) continue;
      const bool decides = std::ranges::any_of(
          node.outputs, [&](const std::string& name) { return deciding.contains(name); });
      const auto is_among = [&](std::string_view types) {
        return std::ranges::count(split(types, ' '), node.type) > 0;
      };
      if (is_among("Shape Size")) continue;
      std::size_t first_constant = Operator::kAny;
      if (is_among(
              "Split Slice Expand Tile Pad Resize Upsample Reshape Squeeze Unsqueeze Dropout") ||
          node.type.starts_with("Reduce"))
        first_constant = 1;
      if (is_among("ConstantOfShape Range")) first_constant = 0;
      for (std::size_t index = 0; index < node.inputs.size(); ++index) {
        if (!node.inputs[index].empty() && (decides || index >= first_constant))
          deciding.insert(node.inputs[index]);
      }
    }
    for (const ModelPort& input : network_.inputs) {
      const bool is_image = is_float(input.dtype) && input.shape && input.shape->size() > 1;
      if (deciding.contains(input.name) && !is_image) network_.parameters.insert(input.name);
    }
  }

  void examine_attributes(const onnx::Node& node, const Operator& known) {
    const std::vector<std::string> rules = split(known.attributes, ' ');
    for (const auto& [name, value] : node.attributes) {
      const std::string_view attribute = name;
      const auto* const integers = std::get_if<Shape>(&value);
      const auto* const text = std::get_if<std::string>(&value);
      const auto rule = std::ranges::find_if(
          rules, [&](const std::string& each) { return split(each, '=').front() == attribute; });
      if (rule == rules.end()) {
        refuse(fmt::format("{} with the attribute {}", node.type, name), node.name);
      } else if (const auto* const foreign = std::get_if<onnx::Foreign>(&value)) {
        refuse(fmt::format("{} whose {} is {}", node.type, name, foreign->type), node.name);
      } else if (*rule != name) {
        std::string given = text != nullptr ? *text : "a tensor or a real";
        if (integers != nullptr) given = fmt::format("{}", fmt::join(*integers, ","));
        if (std::ranges::count(split(rule->substr(name.size() + 1), '|'), given) == 0)
          refuse(fmt::format("{} with {} = {}", node.type, name, given), node.name);
      }
    }
  }

  void examine(const onnx::Node& node) {
    const Operator* const known = find_operator(node.type);
    if (known == nullptr) {
      refuse(node.type, node.name);
      return;
    }
    if (network_.opset < known->first_opset || network_.opset > known->last_opset)
      refuse(fmt::format("{} in opset {}", node.type, network_.opset), node.name);
    examine_attributes(node, *known);
    for (std::size_t index = known->outputs; index < node.outputs.size(); ++index) {
      if (!node.outputs[index].empty() && read_.contains(node.outputs[index]))
        refuse(fmt::format("{}'s output {}", node.type, index + 1), node.name);
    }
  }

  [[nodiscard]] std::string report() const {
    constexpr std::size_t kNamed = 5;
    std::string list;
    for (const auto& [what, places] : refusals_) {
      list += fmt::format("\n  {}: {}", what, fmt::join(places | std::views::take(kNamed), ", "));
      if (places.size() > kNamed) list += fmt::format(" and {} more", places.size() - kNamed);
    }
    return list;
  }

  Network& network_;
  std::set<std::string> read_;
  std::map<std::string, std::vector<std::string>> refusals_;
};

}  // namespace

void require_supported(Network& network) {
  const std::string refused = Survey(network).run();
  if (refused.empty()) return;
  fail("the model has what Sporkle does not support; another exporter or opset may avoid it:{}",
       refused);
}

}  // namespace sporkle::model
