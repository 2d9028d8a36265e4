// The CPU's work along rows: sums, maxima, resampling, softmaxes and normalisations. There the
// portable kernels would leave most lanes idle, since their lanes run across rows.
#pragma once

#include <cstdint>
#include <span>

#include "ops/builtin/rows.hpp"

namespace sporkle::builtin {

/// A stage of a reduction from float32 to float32.
struct RowReduction {
  Reduction::Combining combining;
  Reduction::Term term;
  Middle shape;
  std::int64_t parts;
  float divisor;

  [[nodiscard]] bool applies() const;
  /// The arrays are the input, the centres, the corrections and the output.
  [[nodiscard]] plan::Step step(const hal::Capabilities& device,
                                std::span<const Operand> arrays) const;
};

/// A resampling of dense rows of float32, as ResampleKernel does it.
struct RowResampling {
  ResampleKernel::Table table;
  Middle shape;

  [[nodiscard]] bool applies() const;
  /// The arrays are the input, the sources, the weights and the output.
  [[nodiscard]] plan::Step step(const hal::Capabilities& device,
                                std::span<const Operand> arrays) const;
};

/// The arrays are those of RowsKernel.
plan::Step host_step(const RowFunction& function, const Rows& rows, DType input, DType output,
                     const hal::Capabilities& device, std::span<const Operand> arrays);

}  // namespace sporkle::builtin
