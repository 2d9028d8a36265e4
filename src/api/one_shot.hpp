// Convolutions and matrix products whose weights come with each call. Their plans are kept by the
// device, for want of an object of their own.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "api/launch.hpp"
#include "ops/conv/problem.hpp"
#include "plan/plan.hpp"
#include "sporkle/tensor.hpp"

namespace sporkle::detail {

struct HostOperands {
  ArrayView input;
  ArrayView weights;
  std::optional<ArrayView> bias;
  std::optional<ArrayView> residual{};
};

/// A problem with at least one output.
struct OneShot {
  conv::Problem problem;
  std::string_view name;
  const std::string& algorithm;

  /// It packs the weights at each run.
  [[nodiscard]] std::shared_ptr<plan::Plan> plan_on(const Device& device) const;

  /// The tensors are on the output's device.
  void run(const Tensor& output, const Tensors& tensors) const;
  /// In pieces, if it is too large for the device.
  [[nodiscard]] Array run(const Device& device, const Shape& output_shape,
                          const HostOperands& operands) const;
};

}  // namespace sporkle::detail
