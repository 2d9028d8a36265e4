// The CPU's sums and maxima along short rows, as in a softmax or a layer normalisation. There
// reduce.f90 would leave most lanes idle, since its lanes are outputs; here they run along a row.
#pragma once

#include <cstdint>

#include "ops/builtin/steps.hpp"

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

}  // namespace sporkle::builtin
