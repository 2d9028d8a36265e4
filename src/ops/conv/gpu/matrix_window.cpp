// Chooses tiles for matrix_window.comp, which explains them.
#include "shaders/matrix_window.hpp"

#include <fmt/compile.h>

#include <algorithm>

#include "ops/conv/algorithms.hpp"
#include "ops/conv/gpu/matrix_operands.hpp"

namespace sporkle::conv {
namespace {

using linalg::MatrixTile;

// Each of a tile's matrices along M is one row of its patch. The depth counts channels alone.
constexpr linalg::MatrixGrid kGrids[] = {
    {.tile = {8, 8}, .subgroup = {8, 1}, .depth = 2},
    {.tile = {8, 8}, .subgroup = {8, 2}, .depth = 2},
    {.tile = {7, 8}, .subgroup = {7, 2}, .depth = 2},
    {.tile = {16, 2}, .subgroup = {4, 2}, .depth = 2},
    {.tile = {8, 4}, .subgroup = {8, 1}, .depth = 1},
    {.tile = {8, 4}, .subgroup = {8, 1}, .depth = 2},
    {.tile = {8, 4}, .subgroup = {8, 1}, .depth = 4},
    {.tile = {16, 1}, .subgroup = {4, 1}, .depth = 1},
    {.tile = {8, 2}, .subgroup = {4, 1}, .depth = 1},
    {.tile = {4, 4}, .subgroup = {4, 1}, .depth = 2},
    {.tile = {4, 2}, .subgroup = {2, 1}, .depth = 1},
    {.tile = {8, 8}, .subgroup = {8, 2}, .depth = 2, .slices = 2},
    {.tile = {8, 2}, .subgroup = {8, 1}, .depth = 2, .slices = 2},
    {.tile = {4, 4}, .subgroup = {4, 2}, .depth = 4, .slices = 4},
    {.tile = {4, 2}, .subgroup = {4, 1}, .depth = 4, .slices = 4},
    {.tile = {2, 4}, .subgroup = {2, 1}, .depth = 4, .slices = 2},
    {.tile = {2, 2}, .subgroup = {2, 2}, .depth = 8, .slices = 8},
    {.tile = {2, 1}, .subgroup = {2, 1}, .depth = 8, .slices = 8},
};

constexpr std::int64_t kMostSubgroupRows = 16;  // With the halo.
constexpr std::int64_t kMostSide = 7;           // Of a window, whose taps are all unrolled.

std::int64_t halo(const Axis& axis) {
  return (axis.kernel - 1) * axis.dilation;
}

struct Tiling {
  const Problem& problem;
  MatrixTile tile;
  std::int64_t depth;

  static Tiling of(const Problem& problem, const plan::Configuration& c,
                   const hal::Capabilities& device) {
    const linalg::MatrixOperands operands = matrix_operands(problem, device);
    return {.problem = problem,
            .tile = {.operands = operands,
                     .m = c["rows"] * operands.units.shape.rows,
                     .n = c["filters"],
                     .subgroup_m = c["subgroup_rows"] * operands.units.shape.rows,
                     .subgroup_n = c["subgroup_filters"],
                     .slices = c["slices"],
                     .output_is_along_n = problem.output_layout == Layout::nhwc},
            .depth = c["depth"]};
  }

  [[nodiscard]] plan::Configuration configuration() const {
    return {{{"rows", rows()},
             {"filters", tile.n},
             {"depth", depth},
             {"subgroup_rows", subgroup_rows()},
             {"subgroup_filters", tile.subgroup_n},
             {"slices", tile.slices}}};
  }

  [[nodiscard]] const hal::MatrixShape& shape() const { return tile.operands.units.shape; }
  [[nodiscard]] std::int64_t rows() const { return tile.m / shape().rows; }
  [[nodiscard]] std::int64_t subgroup_rows() const { return tile.subgroup_m / shape().rows; }
  [[nodiscard]] std::int64_t channels() const { return round_up(problem.channels, shape().depth); }
  [[nodiscard]] std::int64_t steps() const { return channels() / depth; }
  [[nodiscard]] std::int64_t block_steps() const {
    return tile.operands.block_terms() * tile.slices / (depth * problem.taps());
  }
  [[nodiscard]] bool has_totals() const { return steps() > block_steps(); }
  // Every tile reads the same packed weights.
  [[nodiscard]] std::int64_t packed_words() const {
    return problem.groups * round_up(problem.filters, shape().columns) * channels() *
           problem.taps() * tile.operands.parts / 2;
  }

  [[nodiscard]] MatrixTile::Step step() const {
    constexpr double kPassTrips = 0.82;
    const std::int64_t patch = (rows() + halo(problem.y)) * (shape().rows + halo(problem.x));
    const std::int64_t terms = depth * problem.taps();
    const std::int64_t passes = depth / (shape().depth * tile.slices) * problem.x.kernel;
    const std::int64_t pass_inputs =
        (subgroup_rows() + halo(problem.y)) * shape().rows * shape().depth;
    return {.terms = terms,
            .staged = patch * depth,
            .direct = tile.slice_subgroups() * tile.subgroup_n * terms,
            .unstaged = tile.subgroups() * passes * pass_inputs,
            .distinct = (patch * depth) + (tile.n * terms),
            .left_held = passes * pass_inputs,
            .right_held = 2 * problem.y.kernel * tile.subgroup_n * shape().depth,
            .barriers = 2,
            .shared_bytes = patch * tile.operands.line_bytes(depth),
            .gather_cost = gather_cost(problem),
            .round_trips = as_double(passes) * kPassTrips};
  }

  // None of this depends on the size of the images.
  [[nodiscard]] bool can_run(const hal::Capabilities& device) const {
    return channels() % depth == 0 && subgroup_rows() + halo(problem.y) <= kMostSubgroupRows &&
           tile.fits(step(), device) &&
           steps() <= std::min(tile.most_steps(step(), device) / 2,
                               MatrixTile::kMostBlocks * block_steps()) &&
           static_cast<std::size_t>(packed_words()) * sizeof(float) <= device.max_buffer_bytes;
  }

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const {
    plan::Workload workload = tile.workload({.step = step(),
                                             .steps = steps(),
                                             .has_totals = has_totals(),
                                             .activation = problem.activation,
                                             .addends = addends_of(problem)},
                                            machine);
    workload.groups = problem.batch * ceil_div(problem.y.output, rows()) *
                      ceil_div(problem.x.output, shape().rows) * problem.groups *
                      ceil_div(problem.filters, tile.n);
    workload.footprint = problem.image_bytes() + as_double(packed_words() * 4);
    return workload;
  }

  [[nodiscard]] plan::Estimate estimate(const hal::Machine& machine) const {
    return {configuration(), plan::predict_seconds(workload(machine), machine)};
  }
};

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  const linalg::MatrixOperands operands = matrix_operands(problem, device);
  std::vector<plan::Estimate> estimates;
  for (const linalg::MatrixGrid& grid : kGrids) {
    const Tiling tiling{
        .problem = problem,
        .tile = MatrixTile::of(grid, operands, problem.output_layout == Layout::nhwc),
        .depth = grid.depth * operands.units.shape.depth};
    if (tiling.can_run(device)) estimates.push_back(tiling.estimate(device.machine));
  }
  return estimates;
}

std::string refusal(const Problem& problem, const hal::Capabilities& device) {
  std::string reason = matrix_refusal(problem, device);
  if (!reason.empty()) return reason;
  if (problem.y.stride != 1 || problem.x.stride != 1) return "it needs a stride of 1";
  if (problem.taps() == 1 || std::max(problem.y.kernel, problem.x.kernel) > kMostSide)
    return "it needs a window of more than one tap, and at most 7x7";
  if (!configurations(problem, device).empty()) return {};
  return "the window reaches too far, or its sums are too long";
}

std::optional<plan::Estimate> fit(const Problem& problem, const plan::Configuration& like,
                                  const hal::Capabilities& device) {
  return Tiling::of(problem, like, device).estimate(device.machine);
}

std::vector<plan::Estimate> relatives(const Problem& problem, const plan::Configuration& /*owner*/,
                                      const hal::Capabilities& device) {
  return configurations(problem, device);
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes sizes) {
  const Tiling tiling = Tiling::of(problem, configuration, device);
  const MatrixTile& tile = tiling.tile;
  linalg::Arguments multiply = problem_arguments(shaders::matrix_window, problem, sizes);
  linalg::Arguments pack = matrix_packer(problem, tile.operands, /*pads_channels=*/true, multiply);
  for (linalg::Arguments* const arguments : {&pack, &multiply}) {
    arguments->constants(
        {{"PANEL_N", tiling.shape().columns}, {"PANEL_DEPTH", tiling.shape().depth}});
  }
  pack.constants({{"COUNTERS", 0}});
  tile.declare(multiply, tiling.step());
  multiply.constants({{"TILE_M", tile.m},
                      {"TILE_N", tile.n},
                      {"SLICES", tile.slices},
                      {"DEPTH", tiling.depth},
                      {"SUMMATION", linalg::flag(tiling.has_totals())},
                      {"BLOCK_STEPS", tiling.block_steps()}});

  const std::int64_t words = tiling.packed_words();
  return {.pack = {pack.step({kWeights, plan::kPacked}, linalg::streaming(words, 2), device)},
          .run = {multiply.step({kInput, plan::kPacked, kBias, kResidual, kOutput},
                                tiling.workload(device.machine), device)},
          .packed_bytes = static_cast<std::size_t>(words) * sizeof(float),
          .packing = fmt::format(FMT_COMPILE("{} words for matrix_window"), words)};
}

}  // namespace

Algorithm gpu_matrix_window() {
  return {.name = "matrix-window",
          .code = hal::Code::glsl,
          .refusal = refusal,
          .configurations = configurations,
          .recipe = recipe,
          .fit = fit,
          .relatives = relatives};
}

}  // namespace sporkle::conv
