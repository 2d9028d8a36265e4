// The tiles of main_loop.glsl, which explains them, and what each costs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/gemm/gpu/arguments.hpp"
#include "ops/gemm/summation.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::linalg {

/// One workgroup's share of a product, and how its threads divide that.
struct Tile {
  /// A workgroup's way through its sums. Costs are in multiply-adds.
  struct Loop {
    std::int64_t steps;
    Summation summation;
    bool is_split;
    double a_cost;  ///< Of fetching an element.
    double b_cost = 0;
  };

  std::int64_t m;
  std::int64_t n;
  std::int64_t depth;
  std::int64_t thread_m;
  std::int64_t thread_n;
  std::int64_t slices = 1;

  /// Those whose workgroups the device can run.
  static std::vector<Tile> all_for(const hal::Capabilities& device);

  [[nodiscard]] std::int64_t slice_threads() const { return m / thread_m * (n / thread_n); }
  [[nodiscard]] std::int64_t threads() const { return slice_threads() * slices; }
  [[nodiscard]] std::size_t shared_bytes(std::int64_t stagger = 0) const;
  /// The most steps that the device's limit on loops allows.
  [[nodiscard]] std::int64_t most_steps(const hal::Capabilities& device) const;

  /// All but its count of workgroups and its footprint.
  [[nodiscard]] plan::Workload workload(const Loop& loop, const hal::Machine& machine) const;
  /// For each thread.
  [[nodiscard]] std::int64_t registers(const Loop& loop, const hal::Machine& machine) const;

  /// Adds the constants that say how the threads share the tile.
  void declare_threads(Arguments& arguments, bool a_is_along_k,
                       const hal::Capabilities& device) const;
};

}  // namespace sporkle::linalg
