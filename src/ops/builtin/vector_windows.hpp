// Max pools and resampling on a GPU that takes GLSL, where each thread moves 8 or 16 bytes at once.
// The kernels of steps.hpp serve every other case.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/builtin/steps.hpp"

namespace sporkle::builtin {

/// Prepared and bound as the kernels of steps.hpp are.
struct VectorWindows {
  /// Empty unless it applies. `grain` is what the innermost extent is a multiple of in every call,
  /// as are the numbers of its slices.
  static std::optional<VectorWindows> of(const hal::Capabilities& device, DType input, DType output,
                                         std::int64_t grain, std::int64_t taps);

  /// For Pooling::Kind::largest. The channels are the same in every call.
  [[nodiscard]] plan::Step pool(const Pooling& pooling, std::int64_t images, std::int64_t channels,
                                Operand input, Operand output, linalg::Slice from,
                                linalg::Slice to) const;
  /// The input has elements.
  [[nodiscard]] plan::Step resample(const ResampleKernel::Table& table, const Middle& shape,
                                    Operand input, Operand output, linalg::Slice to) const;

  const hal::Capabilities* device;
  DType input_dtype;
  DType output_dtype;
  std::int64_t lanes;
};

}  // namespace sporkle::builtin
