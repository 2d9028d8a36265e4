// The CPU's work along short rows: sums, maxima, softmaxes and normalisations. There reduce.f90
// would leave most lanes idle, since its lanes are outputs; here they run along a row.
#pragma once

#include <cstdint>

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
  /// Its bindings are left to the caller: the input, the centres, the corrections and the output.
  [[nodiscard]] plan::Step step(const hal::Capabilities& device) const;
};

/// Its bindings are left to the caller, and are those of RowsKernel.
plan::Step host_step(const RowFunction& function, const Rows& rows, DType input, DType output,
                     const hal::Capabilities& device);

}  // namespace sporkle::builtin
