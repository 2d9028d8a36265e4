// Chooses tiles for matrix_gemm.comp, which matrix_loop.glsl explains.
#include "shaders/matrix_gemm.hpp"

#include <algorithm>

#include "ops/conv/algorithms.hpp"
#include "ops/conv/gpu/blocking.hpp"
#include "ops/conv/gpu/matrix_operands.hpp"

namespace sporkle::conv {
namespace {

using linalg::MatrixTile;

// Split operands take half of the depth.
constexpr linalg::MatrixGrid kGrids[] = {
    {.tile = {8, 16}, .subgroup = {8, 2}, .depth = 4, .stages = 2, .b_stages = 2},
    {.tile = {12, 8}, .subgroup = {3, 4}, .depth = 4},
    {.tile = {6, 12}, .subgroup = {6, 3}, .depth = 2, .stages = 2, .b_stages = 2},
    {.tile = {8, 8}, .subgroup = {4, 4}, .depth = 2, .stages = 2, .b_stages = 2},
    {.tile = {8, 8}, .subgroup = {4, 4}, .depth = 4},
    {.tile = {4, 16}, .subgroup = {4, 4}, .depth = 4, .stages = 2},
    {.tile = {12, 4}, .subgroup = {6, 2}, .depth = 4},
    {.tile = {6, 8}, .subgroup = {3, 4}, .depth = 4},
    {.tile = {4, 12}, .subgroup = {4, 3}, .depth = 4, .stages = 2, .b_stages = 2},
    {.tile = {6, 8}, .subgroup = {6, 2}, .depth = 4, .stages = 2},
    {.tile = {6, 8}, .subgroup = {6, 2}, .depth = 4, .stages = 2, .b_stages = 2},
    {.tile = {3, 16}, .subgroup = {3, 4}, .depth = 4, .stages = 2},
    {.tile = {3, 16}, .subgroup = {3, 2}, .depth = 8, .stages = 2},
    {.tile = {8, 4}, .subgroup = {4, 2}, .depth = 2},
    {.tile = {8, 4}, .subgroup = {4, 2}, .depth = 2, .stages = 2},
    {.tile = {8, 4}, .subgroup = {4, 2}, .depth = 4},
    {.tile = {4, 8}, .subgroup = {4, 2}, .depth = 2},
    {.tile = {6, 4}, .subgroup = {3, 2}, .depth = 4, .stages = 2},
    {.tile = {4, 6}, .subgroup = {2, 3}, .depth = 6},
    {.tile = {3, 8}, .subgroup = {3, 2}, .depth = 4},
    {.tile = {8, 2}, .subgroup = {2, 2}, .depth = 2},
    {.tile = {4, 4}, .subgroup = {2, 2}, .depth = 2},
    {.tile = {4, 4}, .subgroup = {2, 2}, .depth = 6},
    {.tile = {4, 4}, .subgroup = {2, 2}, .depth = 4, .stages = 2},
    {.tile = {4, 4}, .subgroup = {4, 2}, .depth = 4},
    {.tile = {4, 4}, .subgroup = {4, 2}, .depth = 4, .stages = 2},
    {.tile = {4, 2}, .subgroup = {2, 1}, .depth = 2},
    {.tile = {4, 2}, .subgroup = {1, 2}, .depth = 8},
    {.tile = {2, 4}, .subgroup = {2, 1}, .depth = 4},
    {.tile = {2, 4}, .subgroup = {2, 1}, .depth = 8},
    {.tile = {2, 2}, .subgroup = {1, 1}, .depth = 8, .stages = 2},
    {.tile = {2, 2}, .subgroup = {1, 1}, .depth = 16},
    {.tile = {6, 8}, .subgroup = {6, 2}, .depth = 8, .slices = 2, .b_stages = 2},
    {.tile = {3, 8}, .subgroup = {3, 2}, .depth = 8, .slices = 2, .stages = 2},
    {.tile = {3, 8}, .subgroup = {3, 2}, .depth = 8, .slices = 2, .stages = 2, .b_stages = 2},
    {.tile = {3, 8}, .subgroup = {3, 4}, .depth = 8, .slices = 4, .stages = 2},
    {.tile = {2, 8}, .subgroup = {2, 2}, .depth = 16, .slices = 4, .stages = 2},
    {.tile = {2, 6}, .subgroup = {2, 2}, .depth = 16, .slices = 4, .stages = 2},
    {.tile = {2, 4}, .subgroup = {2, 1}, .depth = 8, .slices = 2, .stages = 2},
    {.tile = {2, 4}, .subgroup = {2, 2}, .depth = 16, .slices = 4, .stages = 2},
    {.tile = {2, 2}, .subgroup = {2, 2}, .depth = 32, .slices = 8},
    {.tile = {1, 4}, .subgroup = {1, 2}, .depth = 16, .slices = 4, .stages = 2},
    {.tile = {1, 2}, .subgroup = {1, 2}, .depth = 32, .slices = 8, .stages = 2},
    {.tile = {1, 1}, .subgroup = {1, 1}, .depth = 32, .slices = 8, .stages = 2},
    // For GPUs with few registers.
    {.tile = {8, 8}, .subgroup = {4, 1}, .depth = 4, .stages = 2, .b_stages = 0},
    {.tile = {6, 8}, .subgroup = {3, 1}, .depth = 2, .stages = 2, .b_stages = 0},
    {.tile = {8, 4}, .subgroup = {2, 1}, .depth = 2, .stages = 2, .b_stages = 0},
    {.tile = {4, 4}, .subgroup = {2, 1}, .depth = 4, .stages = 2, .b_stages = 0},
    {.tile = {4, 4}, .subgroup = {1, 1}, .depth = 2, .stages = 2, .b_stages = 0},
    {.tile = {8, 2}, .subgroup = {1, 1}, .depth = 2, .stages = 2, .b_stages = 0},
    {.tile = {2, 2}, .subgroup = {1, 1}, .depth = 8, .slices = 4, .stages = 2, .b_stages = 0},
};
static_assert(std::ranges::all_of(kGrids, [](const linalg::MatrixGrid& grid) {
  return grid.tile.m % grid.subgroup.m == 0 && grid.tile.n % grid.subgroup.n == 0 &&
         grid.depth % (2 * grid.slices) == 0;
}));

constexpr std::int64_t kCounters = 256;  // For matrix_splits.glsl, one for each tile.

struct Tiling {
  GpuBlocking blocking;
  MatrixTile tile;
  std::int64_t stages;
  std::int64_t weight_stages;

  static Tiling of(const Problem& problem, const plan::Configuration& c,
                   const hal::Capabilities& device) {
    const linalg::MatrixOperands operands = matrix_operands(problem, device);
    const GpuBlocking blocking = GpuBlocking::of(problem, operands.block_terms(), c);
    return {.blocking = blocking,
            .tile = {.operands = operands,
                     .m = blocking.pixels,
                     .n = blocking.filters,
                     .subgroup_m = c["subgroup_pixels"],
                     .subgroup_n = c["subgroup_filters"],
                     .slices = blocking.slices,
                     .output_is_along_n = problem.output_layout == Layout::nhwc},
            .stages = c["stages"],
            .weight_stages = c.value_or("weight_stages", 1)};
  }

  [[nodiscard]] plan::Configuration configuration() const {
    plan::Configuration configuration =
        blocking.configuration({{"subgroup_pixels", tile.subgroup_m},
                                {"subgroup_filters", tile.subgroup_n},
                                {"stages", stages}});
    if (weight_stages != 1) configuration.parameters.push_back({"weight_stages", weight_stages});
    return configuration;
  }

  [[nodiscard]] std::int64_t packed_words() const {
    return (blocking.packed_weights() * tile.operands.parts / 2) + kCounters;
  }

  // Pays where the input is fetched element by element, as in a network's first layer.
  [[nodiscard]] bool has_fixed_terms() const {
    constexpr std::int64_t kMostUnrolledTerms = 384;
    constexpr std::int64_t kMostUnrolledSteps = 32;
    return blocking.problem.channels < 8 && blocking.problem.terms() <= kMostUnrolledTerms &&
           blocking.steps() <= kMostUnrolledSteps && stages == 1 && weight_stages == 1 &&
           blocking.splits == 1 && tile.m % tile.threads() == 0;
  }

  [[nodiscard]] MatrixTile::Step step() const {
    constexpr double kEfficiencyOfTwoStages = 1.5;
    constexpr double kFixedTermCost = 4;
    const hal::MatrixShape& shape = tile.operands.units.shape;
    const std::int64_t depth = blocking.depth;
    const std::int64_t own_depth = depth / tile.slices;
    const std::int64_t unrolled_depth = weight_stages == 0 ? shape.depth : own_depth;
    return {.terms = depth,
            .staged = tile.m * depth,
            .direct = tile.slice_subgroups() * tile.subgroup_n * depth,
            .unstaged = tile.slice_subgroups() * tile.subgroup_m * depth,
            .distinct = (tile.m + tile.n) * depth,
            .left_held = tile.subgroup_m * unrolled_depth,
            .right_held = tile.subgroup_n * unrolled_depth * (weight_stages == 2 ? 2 : 1),
            .barriers = 3 - stages,
            .shared_bytes = stages * tile.m * tile.operands.line_bytes(depth),
            .gather_cost = has_fixed_terms() ? kFixedTermCost : gather_cost(blocking.problem),
            .round_trips = MatrixTile::kStepTrips * as_double(own_depth / unrolled_depth),
            .efficiency = weight_stages == 2 ? kEfficiencyOfTwoStages : 1};
  }

  [[nodiscard]] std::int64_t most_steps(const hal::Capabilities& device) const {
    return std::min(tile.most_steps(step(), device),
                    MatrixTile::kMostBlocks * blocking.block_terms / blocking.depth);
  }

  [[nodiscard]] plan::Workload multiplying(const hal::Machine& machine) const {
    const Problem& problem = blocking.problem;
    plan::Workload workload =
        tile.workload({.step = step(),
                       .steps = blocking.split_steps(),
                       .has_totals = blocking.summation() != linalg::Summation::one_block,
                       .is_split = blocking.splits > 1,
                       .activation = problem.activation,
                       .addends = addends_of(problem)},
                      machine);
    workload.groups = blocking.tiles() * blocking.splits;
    workload.footprint = problem.image_bytes() +
                         static_cast<double>(blocking.split_k().scratch_bytes()) +
                         as_double(packed_words() * 4);
    return workload;
  }

  // One workgroup adds a whole tile, so that must be small. A plan never cuts a launch that has at
  // most one workgroup for each core.
  [[nodiscard]] bool can_finish_splits(const hal::Machine& machine) const {
    constexpr std::int64_t kMostLoads = linalg::kPlainBlocks;
    const std::int64_t units = tile.m * tile.n / (blocking.problem.output_has_quads() ? 4 : 1);
    return blocking.splits > 1 && blocking.splits * ceil_div(units, tile.threads()) <= kMostLoads &&
           blocking.tiles() * blocking.splits <= std::min<std::int64_t>(machine.cores, kCounters);
  }

  [[nodiscard]] double predict_seconds(const hal::Machine& machine) const {
    constexpr double kAddingInPlace = 0.7;  // Of the time of a second launch.
    return plan::predict_seconds(multiplying(machine), machine) +
           (blocking.split_k().adding_seconds(machine) *
            (can_finish_splits(machine) ? kAddingInPlace : 1));
  }
};

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  const linalg::MatrixOperands operands = matrix_operands(problem, device);
  std::vector<plan::Estimate> estimates;
  for (const linalg::MatrixGrid& grid : kGrids) {
    const MatrixTile tile = MatrixTile::of(grid, operands, problem.output_layout == Layout::nhwc);
    Tiling tiling{.blocking = {.problem = problem,
                               .block_terms = operands.block_terms(),
                               .pixels = tile.m,
                               .filters = tile.n,
                               .depth = grid.depth * operands.units.shape.depth / operands.parts,
                               .slices = tile.slices},
                  .tile = tile,
                  .stages = grid.stages,
                  .weight_stages = grid.b_stages};
    if (!tile.fits(tiling.step(), device) ||
        static_cast<std::size_t>(tiling.packed_words()) * sizeof(float) > device.max_buffer_bytes) {
      continue;
    }
    for (const std::int64_t splits :
         tiling.blocking.split_choices(tiling.most_steps(device), device)) {
      tiling.blocking.splits = splits;
      estimates.push_back({tiling.configuration(), tiling.predict_seconds(device.machine)});
    }
  }
  return estimates;
}

std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  std::string reason = matrix_refusal(problem, device);
  if (!reason.empty() || !configurations(problem, device).empty()) return reason;
  return "its packed weights or partial sums would not fit in one buffer";
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes sizes) {
  const Tiling tiling = Tiling::of(problem, configuration, device);
  linalg::Arguments multiply = problem_arguments(shaders::matrix_gemm, problem, sizes);
  linalg::Arguments pack =
      matrix_packer(problem, tiling.tile.operands, /*pads_channels=*/false, multiply);
  tiling.tile.declare(multiply, tiling.step());
  // A size-free kernel serves launches of any size.
  const bool finishes_splits =
      sizes == plan::Sizes::constants && tiling.can_finish_splits(device.machine);
  pack.constants({{"COUNTERS", kCounters}});
  multiply.constants({{"FINISHES_SPLITS", linalg::flag(finishes_splits)},
                      {"STAGES", tiling.stages},
                      {"B_STAGES", tiling.weight_stages},
                      {"FIXED_TERMS", linalg::flag(tiling.has_fixed_terms())}});
  plan::Recipe recipe = tiling.blocking.recipe(pack, tiling.packed_words(), multiply,
                                               tiling.multiplying(device.machine), device, sizes);
  if (finishes_splits) {
    recipe.run.pop_back();
    std::vector<plan::Slot>& bindings = recipe.run.front().bindings;
    bindings.insert(bindings.end(), {plan::kAbsent, plan::kPacked});
  }
  return recipe;
}

}  // namespace

Algorithm gpu_matrix_gemm() {
  return {.name = "matrix-gemm",
          .code = hal::Code::glsl,
          .refusal = refusal,
          .configurations = configurations,
          .recipe = recipe,
          .fit = fit_tiling<Tiling>,
          .relatives = relative_tilings<Tiling, configurations>};
}

}  // namespace sporkle::conv
