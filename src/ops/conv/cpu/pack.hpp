#pragma once

#include <cstdint>

#include "ops/conv/problem.hpp"
#include "plan/recipe.hpp"

namespace sporkle::conv {

/// Weights and bias as float32 panels. A panel is one row of biases, then one row per term, and a
/// row holds `width` neighbouring filters, with zeros past the end of their set.
struct Panels {
  /// Of the terms: what varies the most slowly.
  enum class Order : std::uint8_t { by_channel, by_tap };

  std::int64_t sets;     ///< Runs of filters that never share a panel.
  std::int64_t filters;  ///< Per set.
  std::int64_t terms;
  std::int64_t width;
  Order order = Order::by_channel;
  /// The kernel leaves out the padding's zeros, which a non-finite weight would turn into NaN. Such
  /// a weight then makes its filter's bias NaN.
  bool skips_padding = false;

  [[nodiscard]] std::int64_t per_set() const;
  [[nodiscard]] std::int64_t floats_each() const { return (terms + 1) * width; }

  struct Begun {
    std::int64_t first_filter;
    std::int64_t filters;
    float* terms;
  };
  /// For a kernel that packs: writes a panel's biases, and the zeros past its filters.
  [[nodiscard]] Begun begin(const Problem& problem, const hal::NativeKernel::Buffers& buffers,
                            std::int64_t panel) const;

  /// A recipe that packs, and has no steps to run yet.
  [[nodiscard]] plan::Recipe recipe(const Problem& problem) const;
};

}  // namespace sporkle::conv
