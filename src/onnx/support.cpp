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

struct Fact {
  std::optional<DType> dtype{};  ///< Empty after something unsupported, which is reported once.
  bool is_static = false;
  bool is_input = false;  ///< Or a rearrangement of one. As float64, it arrives as float32.
  std::size_t rank = 0;   ///< Zero unless the file states it.
};

// Whether a device can run the operator on that dtype.
bool takes(const Operator& known, DType dtype) {
  return dtype != DType::float64 && (is_float(dtype) || known.runs == Operator::Runs::on_integers);
}

class Survey {
 public:
  explicit Survey(Network& network) : network_(network) {}

  /// Gives a list of what is refused, which is empty if nothing is.
  std::string run(bool indices_are_data) {
    find_parameters(indices_are_data);
    for (const auto& [name, values] : network_.initializers)
      facts_[name] = {values.dtype(), true, false, values.shape().size()};
    for (const ModelPort& input : network_.inputs)
      facts_[input.name] = {input.dtype, network_.parameters.contains(input.name), true,
                            input.shape.value_or(Shape()).size()};
    for (const auto& [name, foreign] : network_.foreign) {
      facts_[name] = {};
      if (read_.contains(name)) refuse(fmt::format("a value that is {}", foreign.type), name);
    }
    for (const onnx::Node& node : network_.nodes) examine(node);
    for (const ModelPort& output : network_.outputs) {
      if (const Fact& fact = facts_[output.name]; !fact.is_static && fact.dtype == DType::float64)
        refuse("an output of float64", output.name);
    }
    return report();
  }

 private:
  void refuse(const std::string& what, const std::string& where) {
    refusals_[what].push_back(fmt::format("'{}'", where));
  }

  void find_parameters(bool indices_are_data) {
    std::set<std::string> deciding;
    for (const ModelPort& output : network_.outputs) read_.insert(output.name);
    for (const onnx::Node& node : network_.nodes | std::views::reverse) {
      read_.insert(node.inputs.begin(), node.inputs.end());
      const Operator* const known = find_operator(node.type);
      if (known == nullptr) continue;
      const bool decides = std::ranges::any_of(
          node.outputs, [&](const std::string& name) { return deciding.contains(name); });
      const std::size_t first_constant =
          known->is_gather() && !indices_are_data ? 1 : known->first_constant;
      for (std::size_t index = 0; index < node.inputs.size(); ++index) {
        if (!node.inputs[index].empty() && known->reads_values(index) &&
            (decides || index >= first_constant))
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

  void examine_window(const onnx::Node& node) {
    std::size_t dimensions = 0;
    if (node.type.starts_with("Conv") && node.inputs.size() > 1)
      dimensions = std::max<std::size_t>(facts_[node.inputs[1]].rank, 2) - 2;
    if (const auto stated = node.attributes.find("kernel_shape"); stated != node.attributes.end()) {
      if (const auto* const shape = std::get_if<Shape>(&stated->second)) dimensions = shape->size();
    }
    if (dimensions > 2)
      refuse(fmt::format("{} in {} dimensions", node.type, dimensions), node.name);
  }

  std::optional<DType> stated_dtype(const onnx::Node& node) {
    for (const auto& [name, value] : node.attributes) {
      if (name != "to" && name.find("value") == std::string::npos) continue;
      if (const auto* const tensor = std::get_if<Constant>(&value)) return tensor->dtype();
      const auto* const integers = std::get_if<Shape>(&value);
      if (integers != nullptr && name.starts_with("value")) return DType::int64;
      if (integers == nullptr || name != "to" || integers->size() != 1) continue;
      const auto type = onnx::element_type(integers->front());
      if (const auto* const dtype = std::get_if<DType>(&type)) return *dtype;
      refuse(fmt::format("Cast to {}", std::get<onnx::Foreign>(type).type), node.name);
      return std::nullopt;
    }
    return DType::float32;
  }

  std::optional<DType> result_dtype(const onnx::Node& node, const Operator& known) {
    using enum Operator::Gives;
    if (known.gives == stated) return stated_dtype(node);
    if (known.gives == sizes) return DType::int64;
    if (known.gives == truth) return DType::boolean;
    const std::size_t index = known.gives == second_input ? 1 : 0;
    return index < node.inputs.size() ? facts_[node.inputs[index]].dtype : std::nullopt;
  }

  // Why the node cannot run on a device, or empty if it can.
  std::string device_refusal(const onnx::Node& node, const Operator& known, const Fact& result) {
    using enum Operator::Gives;
    if (known.runs == Operator::Runs::on_constants) return "on anything but constants and shapes";
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      const Fact& input = facts_[node.inputs[index]];
      if (!input.dtype || input.is_static || !known.reads_values(index)) continue;
      if (index >= known.first_constant)
        return fmt::format("whose input {} is computed from the data", index + 1);
      const bool is_carried = input.is_input && (known.is_cast() || known.gives == moved_input);
      if (!takes(known, *input.dtype) && !is_carried)
        return fmt::format("on {}", to_string(*input.dtype));
    }
    if (!result.dtype || takes(known, *result.dtype) || known.gives == moved_input) return "";
    return fmt::format("giving {}", to_string(*result.dtype));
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
    examine_window(node);
    Fact result{result_dtype(node, *known), known->runs != Operator::Runs::on_device};
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      const Fact& input = facts_[node.inputs[index]];
      if (input.dtype && !input.is_static && known->reads_values(index)) result.is_static = false;
    }
    if (const std::string why = result.is_static ? "" : device_refusal(node, *known, result);
        !why.empty()) {
      refuse(fmt::format("{} {}", node.type, why), node.name);
      result = {};
    }
    if (known->gives == Operator::Gives::moved_input && !node.inputs.empty())
      result.is_input = facts_[node.inputs[0]].is_input;
    for (std::size_t index = 0; const std::string& name : node.outputs) {
      const bool is_extra = ++index > known->outputs;
      if (name.empty()) continue;
      facts_[name] = is_extra ? Fact() : result;
      if (is_extra && read_.contains(name))
        refuse(fmt::format("{}'s output {}", node.type, index), node.name);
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
  std::map<std::string, Fact> facts_;
  std::map<std::string, std::vector<std::string>> refusals_;
};

}  // namespace

// Indices that no device could compute are left to the host, with the inputs that they come from.
void require_supported(Network& network) {
  const std::string refused = Survey(network).run(/*indices_are_data=*/true);
  if (refused.empty() || Survey(network).run(/*indices_are_data=*/false).empty()) return;
  fail("the model has what Sporkle does not support; another exporter or opset may avoid it:{}",
       refused);
}

}  // namespace sporkle::model
