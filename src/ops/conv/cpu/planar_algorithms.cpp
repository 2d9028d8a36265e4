// The two ways to share out the work of planar.hpp: many narrow groups to a workgroup, or part of a
// wide one.
#include <algorithm>
#include <vector>

#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/cpu/planar.hpp"

namespace sporkle::conv {
namespace {

constexpr std::int64_t kMaxTilePixels = 4096;
constexpr std::int64_t kLongRow = 256;

PlanarTiling tiling_of(const Problem& problem, const PlanarTiling::Share& share,
                       const hal::Capabilities& device) {
  return {flattened(problem), share, simd_kernels(device.simd)};
}

// `run` says how much of the groups or filters a workgroup takes.
plan::Estimate estimate(const PlanarTiling& tiling, plan::Configuration::Parameter run,
                        const hal::Machine& machine) {
  const TileGrid& grid = tiling.share.grid;
  return {{{{"height", grid.height}, {"width", grid.width}, run}},
          plan::predict_seconds(tiling.workload(machine), machine)};
}

std::string grouped_refusal(const Problem& problem, const hal::Capabilities& /*device*/) {
  return problem.has_narrow_groups() ? ""
                                     : "it needs several groups, of 2 to 32 channels or filters";
}

std::vector<plan::Estimate> grouped_configurations(const Problem& problem,
                                                   const hal::Capabilities& device) {
  const std::int64_t all_bundles = ceil_div(problem.groups, PlanarTiling::bundle_of(problem));
  std::vector<plan::Estimate> estimates;
  for (const TileGrid& grid : tile_grids(flattened(problem), kMaxTilePixels, kLongRow)) {
    for (std::int64_t bundles = 1;; bundles = std::min(4 * bundles, all_bundles)) {
      const PlanarTiling tiling = tiling_of(problem, {grid, bundles, problem.filters}, device);
      estimates.push_back(estimate(tiling, {"bundles", bundles}, device.machine));
      if (bundles == all_bundles) break;
    }
  }
  return estimates;
}

plan::Recipe grouped_recipe(const Problem& problem, const plan::Configuration& c,
                            const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const TileGrid grid = TileGrid{c["height"], c["width"]}.evened(flattened(problem));
  return planar_recipe(tiling_of(problem, {grid, c["bundles"], problem.filters}, device), device);
}

std::string wide_refusal(const Problem& problem, const hal::Capabilities& /*device*/) {
  if (problem.input_layout != Layout::nchw || problem.output_layout != Layout::nchw)
    return "it needs NCHW";
  const bool is_depthwise = problem.channels == 1 && problem.filters == 1;
  return problem.has_narrow_groups() || is_depthwise ? "the groups are too narrow" : "";
}

// Their rows are whole lines.
std::vector<TileGrid> wide_grids(const Problem& flat) {
  std::vector<TileGrid> grids;
  for (TileGrid grid : tile_grids(flat, kMaxTilePixels, kLongRow)) {
    grid.width = std::min(round_up(grid.width, kLine), flat.x.output);
    if (std::ranges::count(grids, grid) == 0) grids.push_back(grid);
  }
  return grids;
}

std::vector<plan::Estimate> wide_configurations(const Problem& problem,
                                                const hal::Capabilities& device) {
  const std::int64_t width = PlanarTiling::panel_width(problem.filters);
  std::vector<plan::Estimate> estimates;
  const std::vector<TileGrid> grids = wide_grids(flattened(problem));
  for (const TileGrid& grid : grids) {
    for (std::int64_t panels = ceil_div(problem.filters, width);; panels = ceil_div(panels, 2)) {
      const std::int64_t filters = std::min(panels * width, problem.filters);
      const PlanarTiling tiling = tiling_of(problem, {grid, 1, filters}, device);
      if (tiling.working_bytes() <= device.machine.private_bytes / 2 || grid == grids.front())
        estimates.push_back(estimate(tiling, {"filters", filters}, device.machine));
      if (panels == 1) break;
    }
  }
  return estimates;
}

plan::Recipe wide_recipe(const Problem& problem, const plan::Configuration& c,
                         const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const Problem flat = flattened(problem);
  const TileGrid grid{nearest_even_part(flat.y.output, c["height"]),
                      std::min(nearest_even_part(flat.x.output, c["width"], kLine), flat.x.output)};
  return planar_recipe(tiling_of(problem, {grid, 1, c["filters"]}, device), device);
}

}  // namespace

Algorithm cpu_grouped() {
  return {"grouped", hal::Code::native, grouped_refusal, grouped_configurations, grouped_recipe};
}

Algorithm cpu_planar_gemm() {
  return {"planar-gemm", hal::Code::native, wide_refusal, wide_configurations, wide_recipe};
}

}  // namespace sporkle::conv
