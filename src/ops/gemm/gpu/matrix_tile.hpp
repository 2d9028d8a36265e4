// The tiles of kernels on matrix units, and what each costs. matrix_sums.glsl explains them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "ops/gemm/gpu/arguments.hpp"
#include "plan/cost_model.hpp"
#include "sporkle/activation.hpp"
#include "sporkle/types.hpp"

namespace sporkle::linalg {

/// How a product's operands reach a device's matrix units.
struct MatrixOperands {
  hal::MatrixUnits units;
  std::size_t shared_memory_bytes;  ///< The most that a workgroup may have.
  std::int64_t parts;               ///< Of 16 bits, in each element; see matrix_parts.glsl.
  DType dtype;                      ///< Of the left operand and the output.
  bool are_codes = false;           ///< Each element is a pair of them.

  /// Why the device's matrix units cannot take such operands, or empty if they can.
  static std::string refusal(DType dtype, DType right_dtype, Precision precision,
                             const hal::Capabilities& device);
  /// For operands that are not refused.
  static MatrixOperands of(DType dtype, DType right_dtype, const hal::Capabilities& device);

  /// The most terms that may be summed from zero.
  [[nodiscard]] std::int64_t block_terms() const;
  /// Of shared memory, for a line of so many elements and its stagger.
  [[nodiscard]] std::int64_t line_bytes(std::int64_t elements) const;
  /// Adds what matrix_parts.glsl takes.
  void declare(Arguments& arguments) const;
};

/// A workgroup's share of a product, counted in matrices, whatever their shape on the device.
struct MatrixGrid {
  struct Extents {
    std::int64_t m;
    std::int64_t n;
  };

  Extents tile;
  Extents subgroup;
  std::int64_t depth;
  std::int64_t slices = 1;
  std::int64_t stages = 1;  ///< This and the next are as in matrix_loop.glsl.
  std::int64_t b_stages = 1;
};

/// The same in elements, on one device.
struct MatrixTile {
  /// The most blocks of terms in a sum. Their total is not compensated.
  static constexpr std::int64_t kMostBlocks = 100;
  /// What it costs to fetch an element by itself, beyond its share of an octet's load.
  static constexpr double kGatherCost = 24;
  /// The waits for device memory in a step whose loads are all made at once.
  static constexpr double kStepTrips = 1.5;

  /// What a workgroup does at each step. Counts are of elements, and costs in multiply-adds.
  struct Step {
    std::int64_t terms;
    std::int64_t staged;      ///< From device memory to shared memory.
    std::int64_t direct;      ///< From device memory to the subgroups' registers.
    std::int64_t unstaged;    ///< From shared memory to the subgroups' registers.
    std::int64_t distinct;    ///< From the cache that all cores share.
    std::int64_t left_held;   ///< By a subgroup, were every load moved as early as it could be.
    std::int64_t right_held;  ///< By a subgroup, in any case.
    std::int64_t barriers;
    std::int64_t shared_bytes;
    double gather_cost = 0;  ///< For each that is staged, if it is not fetched eight at a time.
    double round_trips = kStepTrips;
    double efficiency = 1;  ///< Of the products, over that of the usual loop.
  };

  /// A workgroup's way through its sums, and what becomes of them.
  struct Loop {
    Step step;
    std::int64_t steps;
    bool has_totals;
    bool is_split = false;  ///< The sums are partial, and the rest does not apply.
    Activation activation{};
    std::int64_t addends = 0;  ///< Tensors that the epilogue reads.
  };

  MatrixOperands operands;
  std::int64_t m;
  std::int64_t n;
  std::int64_t subgroup_m;
  std::int64_t subgroup_n;
  std::int64_t slices;
  bool output_is_along_n;

  static MatrixTile of(const MatrixGrid& grid, const MatrixOperands& operands,
                       bool output_is_along_n);

  [[nodiscard]] std::int64_t slice_subgroups() const { return m / subgroup_m * (n / subgroup_n); }
  [[nodiscard]] std::int64_t subgroups() const { return slice_subgroups() * slices; }
  [[nodiscard]] std::int64_t threads() const {
    return subgroups() * operands.units.subgroup_threads;
  }

  /// Whether the device has the threads and the shared memory.
  [[nodiscard]] bool fits(const Step& step, const hal::Capabilities& device) const;
  /// The most steps that the device's limit on loops allows.
  [[nodiscard]] std::int64_t most_steps(const Step& step, const hal::Capabilities& device) const;

  /// All but its count of workgroups and its footprint.
  [[nodiscard]] plan::Workload workload(const Loop& loop, const hal::Machine& machine) const;

  /// Adds the constants of matrix_sums.glsl, but for the tile's extents and slices.
  void declare(Arguments& arguments, const Step& step) const;

 private:
  [[nodiscard]] std::int64_t strips() const;
  [[nodiscard]] std::int64_t strip_bytes() const;
  [[nodiscard]] std::int64_t round_strips(const Step& step) const;
  [[nodiscard]] double step_operations(const Step& step, const hal::Machine& machine) const;
  [[nodiscard]] plan::Workload finishing(const Loop& loop) const;
  [[nodiscard]] std::int64_t register_budget(const hal::Machine& machine) const;
  [[nodiscard]] std::int64_t registers(const Loop& loop, const hal::Machine& machine) const;
};

}  // namespace sporkle::linalg
