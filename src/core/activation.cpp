#include "sporkle/activation.hpp"

#include <cmath>

#include "core/names.hpp"
#include "core/text.hpp"

namespace sporkle {
namespace {

constexpr std::string_view kKinds[] = {"none", "relu", "relu6", "leaky",    "sigmoid",
                                       "silu", "tanh", "gelu",  "hardswish"};

}  // namespace

Activation parse_activation(std::string_view text) {
  const std::size_t colon = text.find(':');
  Activation activation{named<Activation::Kind>(text.substr(0, colon), kKinds, "activation")};
  if (colon == std::string_view::npos) return activation;

  if (activation.kind != Activation::Kind::leaky) {
    fail("only the activation leaky takes a parameter; got '{}'", text);
  }
  const auto slope = parse_number<float>(text.substr(colon + 1));
  if (!slope || !std::isfinite(*slope)) {
    fail("the slope of leaky must be a finite number, as in leaky:0.1; got '{}'", text);
  }
  activation.slope = *slope;
  return activation;
}

std::string to_string(const Activation& activation) {
  const std::string_view name = name_of(activation.kind, kKinds);
  if (activation.kind != Activation::Kind::leaky) return std::string(name);
  return fmt::format("{}:{}", name, activation.slope);
}

}  // namespace sporkle
