#include "onnx/refusals.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/text.hpp"

namespace sporkle::model {

void Refusals::add(const std::string& what, const std::string& where) {
  if (seen_.emplace(what, where).second) places_[what].push_back(fmt::format("'{}'", where));
}

void Refusals::check_attributes(const onnx::Node& node, std::string_view rules) {
  const std::vector<std::string> listed = split(rules, ' ');
  for (const auto& [name, value] : node.attributes) {
    const std::string_view attribute = name;
    const auto* const integers = std::get_if<Shape>(&value);
    const auto* const text = std::get_if<std::string>(&value);
    const auto rule = std::ranges::find_if(
        listed, [&](const std::string& each) { return split(each, '=').front() == attribute; });
    const bool names_type = name == "to" || name == "dtype" || name.ends_with("_dtype");
    if (rule == listed.end()) {
      add(fmt::format("{} with the attribute {}", node.type, name), node.name);
    } else if (const auto* const foreign = std::get_if<onnx::Foreign>(&value)) {
      add(fmt::format("{} whose {} is {}", node.type, name, foreign->type), node.name);
    } else if (*rule != name) {
      std::string given = text != nullptr ? *text : "a tensor or a real";
      if (integers != nullptr) given = fmt::format("{}", fmt::join(*integers, ","));
      if (std::ranges::count(split(rule->substr(name.size() + 1), '|'), given) == 0)
        add(fmt::format("{} with {} = {}", node.type, name, given), node.name);
    } else if (names_type && integers != nullptr && integers->size() == 1 && integers->at(0) != 0) {
      const auto type = onnx::element_type(integers->front());
      if (const auto* const lacking = std::get_if<onnx::Foreign>(&type))
        add(fmt::format("{} to {}", node.type, lacking->type), node.name);
    }
  }
}

std::vector<std::string> Refusals::lines() const {
  constexpr std::size_t kNamed = 5;
  std::vector<std::string> lines;
  for (const auto& [what, places] : places_) {
    lines.push_back(
        fmt::format("{}: {}", what, fmt::join(places | std::views::take(kNamed), ", ")));
    if (places.size() > kNamed) lines.back() += fmt::format(" and {} more", places.size() - kNamed);
  }
  return lines;
}

}  // namespace sporkle::model
