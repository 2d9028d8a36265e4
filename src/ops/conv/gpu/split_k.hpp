// Split-K: several threads or workgroups share each sum, and a second launch adds their partial
// sums in a fixed order. split_k.glsl is its other half.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/conv/problem.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {

struct SplitK {
  const Problem& problem;
  std::int64_t splits;

  /// Of the partial sums.
  [[nodiscard]] std::size_t scratch_bytes() const {
    return splits == 1 ? 0
                       : static_cast<std::size_t>(splits * problem.outputs()) * problem.sum_bytes();
  }
  /// Whether the device can hold and add the partial sums.
  [[nodiscard]] bool fits(const hal::Capabilities& device) const {
    return scratch_bytes() <= device.max_buffer_bytes && splits < device.max_loop_iterations / 2;
  }

  /// Of both launches.
  [[nodiscard]] double predict_seconds(const plan::Workload& multiplying,
                                       const hal::Machine& machine) const;
  /// Both launches. `multiply` reads its weights from the slot `weights`.
  [[nodiscard]] plan::Recipe recipe(const hal::GlslSource& multiply, plan::Slot weights,
                                    const plan::Workload& multiplying,
                                    const hal::Capabilities& device) const;
};

/// A launch in which each thread makes so many independent accesses of `access_bytes`.
plan::Workload streaming(std::int64_t threads, std::int64_t accesses,
                         std::size_t access_bytes = sizeof(float));

}  // namespace sporkle::conv
