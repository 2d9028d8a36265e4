// Sums and means of dense columns, such as an image's channels, for a GPU.
#pragma once

#include <cstdint>

#include "ops/builtin/steps.hpp"
#include "ops/builtin/trial.hpp"

namespace sporkle::builtin {

/// One stage of a plain sum, as a ReduceKernel is. A workgroup shares each sum, so a stage takes
/// many more terms.
class ColumnSumsKernel {
 public:
  /// For each partial result.
  static constexpr std::int64_t kMostTerms = 1024;

  static bool suits(const Reduction& reduction, std::int64_t inner, const hal::Capabilities& device,
                    const Trials& trials);

  /// `length` is the usual number of terms in a partial result. The device must outlive it.
  ColumnSumsKernel(std::int64_t inner, std::int64_t length, DType input, DType output,
                   const hal::Capabilities& device, Trials& trials);

  [[nodiscard]] plan::Step bind(const Middle& shape, std::int64_t parts, double divisor,
                                Operand input, Operand output) const;

 private:
  [[nodiscard]] Trial trial(std::int64_t inner, DType input, DType output) const;

  const hal::Capabilities* device_;
  std::int64_t columns_;  // The quads that a workgroup takes.
  std::size_t element_bytes_;
  hal::GlslSource source_;
};

}  // namespace sporkle::builtin
