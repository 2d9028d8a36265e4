// The norms of transformers, for a GPU with subgroups: rows of one length, scaled by their columns.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "ops/builtin/rows.hpp"
#include "ops/builtin/trial.hpp"

namespace sporkle::builtin {

/// Does what RowsKernel does with one read of each row, four elements at a time.
class LayerNormKernel {
 public:
  /// Empty unless it suits the function, the length and the device, which must outlive it. A scale
  /// must have one element for each column.
  static std::optional<LayerNormKernel> of(const RowFunction& function, std::int64_t length,
                                           DType input, DType output,
                                           const hal::Capabilities& device, Trials& trials);

  /// `arrays` are as for RowsKernel.
  [[nodiscard]] plan::Step bind(std::int64_t rows, const std::array<Operand, 4>& arrays) const;

 private:
  [[nodiscard]] Trial trial(const RowFunction& function, std::int64_t length, DType input,
                            DType output) const;

  const hal::Capabilities* device_ = nullptr;
  hal::GlslSource source_;
  std::int64_t threads_ = 0;
  std::int64_t lanes_ = 0;
  double row_bytes_ = 0;  // Read and written.
};

}  // namespace sporkle::builtin
