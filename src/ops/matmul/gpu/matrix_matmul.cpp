// Chooses tiles for matrix_matmul.comp, which matrix_loop.glsl explains.
#include "shaders/matrix_matmul.hpp"

#include <algorithm>

#include "ops/gemm/gpu/matrix_tile.hpp"
#include "ops/matmul/algorithms.hpp"
#include "ops/matmul/gpu/arguments.hpp"

namespace sporkle::matmul {
namespace {
namespace on_matrices {

using linalg::MatrixOperands;
using linalg::MatrixTile;

// Split operands take half of the depth.
constexpr linalg::MatrixGrid kGrids[] = {
    {.tile = {8, 8}, .subgroup = {4, 4}, .depth = 2, .stages = 2},
    {.tile = {8, 8}, .subgroup = {4, 4}, .depth = 4},
    {.tile = {6, 8}, .subgroup = {3, 4}, .depth = 2, .stages = 2},
    {.tile = {6, 8}, .subgroup = {3, 4}, .depth = 4},
    {.tile = {8, 4}, .subgroup = {4, 2}, .depth = 2, .stages = 2},
    {.tile = {4, 8}, .subgroup = {2, 4}, .depth = 4},
    {.tile = {4, 4}, .subgroup = {2, 2}, .depth = 4, .stages = 2},
    {.tile = {4, 4}, .subgroup = {2, 1}, .depth = 2},
    {.tile = {4, 4}, .subgroup = {2, 2}, .depth = 8, .slices = 2},
    {.tile = {2, 2}, .subgroup = {2, 2}, .depth = 16, .slices = 4},
    {.tile = {4, 4}, .subgroup = {1, 1}, .depth = 2, .stages = 2},
    {.tile = {2, 2}, .subgroup = {1, 1}, .depth = 2},
};

struct Tiling {
  const Problem& problem;
  MatrixTile tile;
  std::int64_t depth;
  std::int64_t stages;
  bool has_totals = steps() > block_steps();

  static Tiling of(const Problem& problem, const plan::Configuration& c,
                   const hal::Capabilities& device) {
    return {.problem = problem,
            .tile = {.operands = MatrixOperands::of(problem.dtype, problem.b_dtype, device),
                     .m = c["rows"],
                     .n = c["columns"],
                     .subgroup_m = c["subgroup_rows"],
                     .subgroup_n = c["subgroup_columns"],
                     .slices = c["slices"],
                     .output_is_along_n = true},
            .depth = c["depth"],
            .stages = c["stages"],
            .has_totals = c["summation"] != 0};
  }

  [[nodiscard]] plan::Configuration configuration() const {
    return {{{"rows", tile.m},
             {"columns", tile.n},
             {"depth", depth},
             {"subgroup_rows", tile.subgroup_m},
             {"subgroup_columns", tile.subgroup_n},
             {"slices", tile.slices},
             {"stages", stages},
             {"summation", linalg::flag(has_totals)}}};
  }

  [[nodiscard]] std::int64_t steps() const { return ceil_div(problem.k, depth); }
  [[nodiscard]] std::int64_t block_steps() const {
    return tile.operands.block_terms() * tile.slices / depth;
  }

  // For an operand whose lines in memory have this length.
  static double gather_cost(const Strides& operand, std::int64_t length) {
    const bool has_octets =
        (length | operand.leading | operand.batch[0] | operand.batch[1]) % 8 == 0;
    return has_octets ? 0 : MatrixTile::kGatherCost;
  }

  [[nodiscard]] MatrixTile::Step step() const {
    const MatrixOperands& operands = tile.operands;
    const hal::MatrixShape& shape = operands.units.shape;
    const std::int64_t b_bytes = problem.b.is_transposed ? tile.n * operands.line_bytes(depth)
                                                         : depth * operands.line_bytes(tile.n);
    const double a_cost =
        problem.a.is_transposed ? MatrixTile::kGatherCost : gather_cost(problem.a, problem.k);
    const double b_cost = gather_cost(problem.b, problem.b.is_transposed ? problem.k : problem.n);
    return {.terms = depth,
            .staged = (tile.m + tile.n) * depth,
            .direct = 0,
            .unstaged = tile.slice_subgroups() * (tile.subgroup_m + tile.subgroup_n) * depth,
            .distinct = (tile.m + tile.n) * depth,
            .left_held = tile.subgroup_m * depth / tile.slices,
            .right_held = 2 * tile.subgroup_n * shape.depth,
            .barriers = 3 - stages,
            .shared_bytes = stages * ((tile.m * operands.line_bytes(depth)) + b_bytes),
            .gather_cost = ((a_cost * as_double(tile.m)) + (b_cost * as_double(tile.n))) /
                           as_double(tile.m + tile.n)};
  }

  [[nodiscard]] bool can_run(const hal::Capabilities& device) const {
    const std::int64_t most_blocks = has_totals ? MatrixTile::kMostBlocks : 1;
    return tile.fits(step(), device) &&
           steps() <= std::min(tile.most_steps(step(), device), most_blocks * block_steps());
  }

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const {
    plan::Workload workload = tile.workload({.step = step(),
                                             .steps = steps(),
                                             .has_totals = has_totals,
                                             .activation = problem.activation},
                                            machine);
    workload.groups =
        problem.products() * ceil_div(problem.m, tile.m) * ceil_div(problem.n, tile.n);
    workload.footprint = problem.bytes();
    return workload;
  }

  [[nodiscard]] std::optional<plan::Estimate> estimate(const hal::Capabilities& device) const {
    if (!can_run(device)) return std::nullopt;
    return plan::Estimate{configuration(),
                          plan::predict_seconds(workload(device.machine), device.machine)};
  }
};

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  const MatrixOperands operands = MatrixOperands::of(problem.dtype, problem.b_dtype, device);
  std::vector<plan::Estimate> estimates;
  for (const linalg::MatrixGrid& grid : kGrids) {
    const Tiling tiling{.problem = problem,
                        .tile = MatrixTile::of(grid, operands, true),
                        .depth = grid.depth * operands.units.shape.depth / operands.parts,
                        .stages = grid.stages};
    if (auto estimate = tiling.estimate(device)) estimates.push_back(*std::move(estimate));
  }
  return estimates;
}

std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  std::string reason =
      MatrixOperands::refusal(problem.dtype, problem.b_dtype, problem.precision, device);
  if (!reason.empty()) return reason;
  if (device.matrix_units.value_or(hal::MatrixUnits()).shape.columns % 8 != 0)
    return "the device's matrices are too narrow";
  if (!configurations(problem, device).empty()) return {};
  return fmt::format("a sum of {} terms is too long for it", problem.k);
}

std::optional<plan::Estimate> fit(const Problem& problem, const plan::Configuration& like,
                                  const hal::Capabilities& device) {
  return Tiling::of(problem, like, device).estimate(device);
}

std::vector<plan::Estimate> relatives(const Problem& problem, const plan::Configuration& /*owner*/,
                                      const hal::Capabilities& device) {
  return configurations(problem, device);
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes sizes) {
  const Tiling tiling = Tiling::of(problem, configuration, device);
  linalg::Arguments arguments = arguments_of(shaders::matrix_matmul, problem, sizes);
  tiling.tile.declare(arguments, tiling.step());
  arguments.constants(
      {{"TILE_M", tiling.tile.m},
       {"TILE_N", tiling.tile.n},
       {"SLICES", tiling.tile.slices},
       {"DEPTH", tiling.depth},
       {"STAGES", tiling.stages},
       {"SUMMATION", linalg::flag(tiling.has_totals)},
       {"BLOCK_STEPS", tiling.block_steps()},
       {"OUTPUT_QUADS", linalg::flag(sizes == plan::Sizes::constants && problem.n % 4 == 0)}});
  // Each operand is bound twice: as words, and as quads of them.
  return {.run = {arguments.step({kA, kB, kBias, plan::kAbsent, kOutput, kA, plan::kAbsent, kB},
                                 tiling.workload(device.machine), device)}};
}

}  // namespace on_matrices
}  // namespace

Algorithm gpu_matrix_tiled() {
  return {.name = "matrix-tiled",
          .code = hal::Code::glsl,
          .refusal = on_matrices::refusal,
          .configurations = on_matrices::configurations,
          .recipe = on_matrices::recipe,
          .fit = on_matrices::fit,
          .relatives = on_matrices::relatives};
}

}  // namespace sporkle::matmul
