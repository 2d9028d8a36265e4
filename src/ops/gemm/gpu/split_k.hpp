// Split-K: several threads or workgroups share each sum, and a second launch adds their partial
// sums in a fixed order. split_k.glsl is its other half.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/gemm/gpu/epilogue.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::linalg {

struct SplitK {
  std::int64_t outputs;
  std::int64_t splits;
  std::size_t sum_bytes = sizeof(float);
  bool has_quads = false;  ///< Four neighbouring outputs can be finished at once.

  /// Of the partial sums.
  [[nodiscard]] std::size_t scratch_bytes() const {
    return splits == 1 ? 0 : static_cast<std::size_t>(splits * outputs) * sum_bytes;
  }
  /// Whether the device can hold and add the partial sums.
  [[nodiscard]] bool fits(const hal::Capabilities& device) const {
    return scratch_bytes() <= device.max_buffer_bytes && splits < device.max_loop_iterations / 2;
  }

  /// Of the second launch, if there is one.
  [[nodiscard]] double adding_seconds(const hal::Machine& machine) const;
  /// Of both launches.
  [[nodiscard]] double predict_seconds(const plan::Workload& multiplying,
                                       const hal::Machine& machine) const;

  /// Adds what split_k.glsl takes.
  void declare(Arguments& arguments) const;

  /// Both launches. `multiply` binds the buffers of epilogue.glsl, and then plan::kScratch.
  [[nodiscard]] plan::Recipe recipe(plan::Step multiply, const Epilogue& epilogue,
                                    plan::Sizes sizes, const hal::Capabilities& device) const;
};

}  // namespace sporkle::linalg
