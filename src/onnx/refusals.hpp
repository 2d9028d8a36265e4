// All that a model has and Sporkle lacks. Finding it needs no shapes.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/document.hpp"

namespace sporkle::model {

class Refusals {
 public:
  void add(const std::string& what, const std::string& where);
  /// `rules` are as Operator::attributes.
  void check_attributes(const onnx::Node& node, std::string_view rules);

  /// A line for each thing, with its first few places.
  [[nodiscard]] std::vector<std::string> lines() const;

 private:
  std::map<std::string, std::vector<std::string>> places_;
  std::set<std::pair<std::string, std::string>> seen_;
};

}  // namespace sporkle::model
