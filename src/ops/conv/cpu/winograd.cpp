// Winograd's F(2x2, 3x3) and F(4x4, 3x3), which trade most of the multiplications for additions.
// With a stride of 2, tiles of 2x2 still save 11 in 36.
//
// A workgroup takes a block of tiles and a run of filter panels. It transforms the block's input, a
// line of channels at a time, into scratch memory that stays in L2. Then, for each panel, it makes
// one matrix product per point of a transformed tile, and transforms those back.
#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/applicability.hpp"
#include "ops/conv/cpu/panel.hpp"
#include "ops/conv/cpu/patch.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {
namespace {

// One workgroup per panel. Its terms are a row of zeros, and then [factor][channel].
class PackKernel final : public hal::NativeKernel {
 public:
  PackKernel(Problem problem, const Panels& panels, std::int64_t side, const SimdKernels& simd)
      : problem_(std::move(problem)), panels_(panels), side_(side), simd_(simd) {}

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return static_cast<std::size_t>(problem_.taps() * panels_.width) * sizeof(float);
  }

  void run(const Buffers& buffers, std::int64_t panel, std::byte* scratch) const override {
    const Panels::Begun begun = panels_.begin(problem_, buffers, panel);
    const std::int64_t width = panels_.width;
    auto* const taps = reinterpret_cast<float*>(scratch);
    std::fill_n(begun.terms, width, 0.0F);
    std::fill_n(taps, problem_.taps() * width, 0.0F);
    const Box box{{1, problem_.taps(), begun.filters},
                  {0, problem_.weight_index(0, 1), problem_.weight_index(1, 0)},
                  {0, width, 1}};
    const DType dtype = problem_.weight_dtype;
    for (std::int64_t channel = 0; channel < problem_.channels; ++channel) {
      const std::int64_t first =
          problem_.weight_index(begun.first_filter, channel * problem_.taps());
      simd_.load(box, element_at(buffers[0], dtype, first), dtype, taps);
      simd_.transform_weights(
          {side_, width, taps, begun.terms + ((1 + channel) * width), problem_.channels * width});
    }
  }

 private:
  Problem problem_;
  Panels panels_;
  std::int64_t side_;
  const SimdKernels& simd_;
};

// The tiles that cover so many outputs.
TileAxis tiles_along(const Axis& axis, std::int64_t outputs, std::int64_t tile) {
  const std::int64_t period = tile * axis.dilation;
  return {(outputs / period * axis.dilation) + std::min(outputs % period, axis.dilation),
          axis.dilation};
}

// The sizes that follow from a configuration. The grid is in whole periods of tiles.
struct Tiling {
  Tiling(const Problem& given, const plan::Configuration& c, const SimdKernels& kernels)
      : problem(given),
        simd(kernels),
        tile(c["tile"]),
        grid{nearest_even_part(given.y.output, c["height"], tile * given.y.dilation),
             nearest_even_part(given.x.output, c["width"], tile * given.x.dilation)},
        vectors(c["vectors"]),
        side(((tile - 1) * given.x.stride) + 3),
        points(side * side),
        tiles(grid.pixels() / (tile * tile)),
        patch(given, grid, kLine, Layout::nhwc),
        panels{given.groups, given.filters,
               1 + (WinogradWeights::count_factors(side) * given.channels), vectors * simd.lanes},
        runs{panels, c["panels"], grid.count(given)},
        // Odd numbers of lines, or tiles and points would crowd into a few cache sets.
        input_tile((ceil_div(given.channels, kLine) | 1) * kLine),
        input_point((tiles | 1) * input_tile),
        product_point((ceil_div(tiles * panels.width, kLine) | 1) * kLine),
        sum_floats(grid.pixels() * panels.width) {}

  [[nodiscard]] std::size_t scratch_bytes() const {
    const std::int64_t floats =
        patch.floats() + (points * (input_point + product_point)) + (2 * sum_floats);
    return static_cast<std::size_t>(floats) * sizeof(float);
  }

  // How many points along an axis its last tile needs. The last `stride` of them make only a
  // tile's last output. Dilated tiles interleave, so several meet the edge, and all stay whole.
  [[nodiscard]] std::int64_t points_at_edge(const Axis& axis, std::int64_t outputs) const {
    return axis.dilation == 1 && outputs % tile != 0 ? side - axis.stride : side;
  }

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const {
    // In cycles, as are the next three. Fitted: small blocks are much slower than the rest
    // explains, and lower charges for NCHW choose Winograd where it loses.
    constexpr double kWorkgroupStart = 6000;
    const double per_loaded = problem.input_layout == Layout::nchw ? 0.9 : 0.3;
    const double per_output = problem.output_layout == Layout::nchw ? 0.6 : 0.3;
    const double per_point = (tile == 2 ? 3.0 : 4.0) / static_cast<double>(simd.lanes);

    const std::int64_t channels = round_up(problem.channels, kLine);
    const std::int64_t filters = runs.filters();
    const double loaded = as_double(patch.elements_per_channel() * channels);
    const double outputs = as_double(grid.pixels() * filters);
    const double cycles = (multiply_cycles(simd, vectors, tiles, problem.channels) *
                           as_double(points * runs.length)) +
                          (as_double(points * tiles * (channels + filters)) * per_point) +
                          (loaded * per_loaded) + (outputs * per_output) + kWorkgroupStart;

    const std::int64_t groups = runs.workgroups();
    const double weights = as_double(filters * panels.terms);
    const double scratch = static_cast<double>(scratch_bytes()) / sizeof(float);
    // Transformed inputs that pass L2 are fetched again for each panel.
    const double spilled = scratch_bytes() > machine.private_bytes
                               ? as_double(points * tiles * channels * runs.length)
                               : 0;
    const double fetched = weights_fetched(weights, scratch, runs.tiles, groups, machine) + spilled;
    return {.groups = groups,
            .operations = cycles * machine.lanes,
            .bytes = (loaded + fetched + (2 * outputs)) * sizeof(float),
            .footprint = problem.image_bytes() +
                         (weights * as_double(problem.groups * runs.per_group()) * sizeof(float))};
  }

  Problem problem;
  const SimdKernels& simd;
  std::int64_t tile;
  TileGrid grid;
  std::int64_t vectors;  // Per panel.
  std::int64_t side;     // Points along a tile.
  std::int64_t points;   // Per tile.
  std::int64_t tiles;    // Per block.
  Patch patch;
  Panels panels;
  PanelRuns runs;           // Its tiles are the blocks.
  std::int64_t input_tile;  // Floats from one to the next, as are the next two.
  std::int64_t input_point;
  std::int64_t product_point;
  std::int64_t sum_floats;
};

std::vector<std::int64_t> multiples(std::int64_t count, std::int64_t step) {
  std::vector<std::int64_t> values(static_cast<std::size_t>(count));
  std::ranges::generate(values, [&, next = -step]() mutable { return next += step; });
  return values;
}

// `step` times each tile's index in a block at the right edge, but for the last tile of each row.
std::vector<std::int64_t> inner_multiples(const Tiling& tiling, std::int64_t step) {
  const std::int64_t width = ((tiling.problem.x.output - 1) % tiling.grid.width) + 1;
  const std::int64_t across = ceil_div(width, tiling.tile);
  std::vector<std::int64_t> values;
  for (std::int64_t tile = 0; tile < tiling.tiles; ++tile) {
    if (tile % across != across - 1) values.push_back(tile * step);
  }
  return values;
}

class Kernel final : public hal::NativeKernel {
 public:
  explicit Kernel(const Tiling& tiling)
      : t_(tiling),
        tile_offsets_(multiples(tiling.tiles, tiling.input_tile)),
        inner_offsets_(inner_multiples(tiling, tiling.input_tile)),
        inner_places_(inner_multiples(tiling, tiling.panels.width)),
        term_offsets_(multiples(tiling.problem.channels, 1)) {}

  [[nodiscard]] std::size_t scratch_bytes() const override { return t_.scratch_bytes(); }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    const Panels& panels = t_.panels;
    const auto [index, group, first_panel, panel_count, first_float] = t_.runs.at(workgroup);
    const Tile block = t_.grid.at(t_.problem, index);
    const TileAxis down = tiles_along(t_.problem.y, block.height, t_.tile);
    const TileAxis across = tiles_along(t_.problem.x, block.width, t_.tile);
    const Tile whole{block.image, block.y, block.x, round_up(block.height, t_.tile * down.dilation),
                     round_up(block.width, t_.tile * across.dilation)};

    auto* const patch = reinterpret_cast<float*>(scratch);
    float* const inputs = patch + t_.patch.floats();
    float* const products = inputs + (t_.points * t_.input_point);
    float* const sums = products + (t_.points * t_.product_point);
    transform_input(whole, down, across, group, buffers[kInput], patch, inputs);

    const float* packed = static_cast<const float*>(buffers[kWeights]) + first_float;
    for (std::int64_t panel = first_panel; panel < first_panel + panel_count;
         ++panel, packed += panels.floats_each()) {
      multiply(block, down, across, inputs, packed, products);
      t_.simd.transform_output({t_.side, down, across, panels.width, sums, whole.width, products,
                                panels.width, t_.product_point});
      finish_panel(t_.simd, t_.problem, panels, block, {sums, whole.width, group, panel}, buffers,
                   sums + t_.sum_floats);
    }
  }

 private:
  // `block` is in whole periods.
  void transform_input(const Tile& block, TileAxis down, TileAxis across, std::int64_t group,
                       const void* input, float* patch, float* transformed) const {
    const Problem& problem = t_.problem;
    t_.patch.clear_padding(block, patch);
    for (std::int64_t channel = 0; channel < problem.channels; channel += kLine) {
      t_.patch.load(t_.simd, block, (group * problem.channels) + channel,
                    std::min(kLine, problem.channels - channel), input, patch);
      t_.simd.transform_input({t_.side, down, across, kLine, patch, t_.patch.columns(),
                               transformed + channel, t_.input_tile, t_.input_point});
    }
  }

  // Products that reach no output are left as they were; a delivery steps over them.
  void multiply(const Tile& block, TileAxis down, TileAxis across, const float* inputs,
                const float* packed, float* products) const {
    const std::int64_t last_row_points = t_.points_at_edge(t_.problem.y, block.height);
    const std::int64_t last_column_points = t_.points_at_edge(t_.problem.x, block.width);
    // One point on the diagonal goes whole into every output, so it takes the bias.
    const std::int64_t biased_point = t_.problem.x.stride * (t_.side + 1);
    const float* const zeros = packed + t_.panels.width;
    const std::int64_t factor_floats = t_.problem.channels * t_.panels.width;
    for (std::int64_t y = 0, point = 0; y < t_.side; ++y) {
      const std::int64_t rows = y < last_row_points ? down.tiles : down.tiles - 1;
      for (std::int64_t x = 0; x < t_.side; ++x, ++point) {
        const bool whole_rows = x < last_column_points;
        const std::int64_t tiles = rows * (whole_rows ? across.tiles : across.tiles - 1);
        if (tiles == 0) continue;
        const float* const weights =
            zeros + t_.panels.width + (WinogradWeights::factor_of(t_.side, y, x) * factor_floats);
        float* const sums = products + (point * t_.product_point);
        t_.simd.multiply_panel(
            {.patch = inputs + (point * t_.input_point),
             .pixel_offsets = (whole_rows ? tile_offsets_ : inner_offsets_).data(),
             .pixels = tiles,
             .term_offsets = term_offsets_.data(),
             .terms = t_.problem.channels,
             .weights = weights,
             .next_weights = weights + factor_floats,
             .bias = point == biased_point ? packed : zeros,
             .sums = sums,
             .vectors = static_cast<int>(t_.vectors),
             .delivery = {.output = whole_rows ? nullptr : sums, .places = inner_places_.data()}});
      }
    }
  }

  Tiling t_;
  std::vector<std::int64_t> tile_offsets_;
  std::vector<std::int64_t> inner_offsets_;  // Of inputs.
  std::vector<std::int64_t> inner_places_;   // Of products.
  std::vector<std::int64_t> term_offsets_;
};

constexpr std::int64_t kMostTiles = 128;

// In outputs.
std::vector<TileGrid> block_grids(const Problem& problem, std::int64_t tile) {
  Problem tiled = problem;
  tiled.y.output = tiles_along(problem.y, problem.y.output, tile).tiles;
  tiled.x.output = tiles_along(problem.x, problem.x.output, tile).tiles;
  std::vector<TileGrid> sizes = tile_grids(tiled, kMostTiles, kLine);
  // Whole periods of even the smallest of those may be too many tiles.
  if (problem.y.dilation * problem.x.dilation > 1) sizes.insert(sizes.begin(), {1, 1});
  std::vector<TileGrid> grids;
  for (const TileGrid& tiles : sizes) {
    const TileGrid grid{round_up(tiles.height, problem.y.dilation) * tile,
                        round_up(tiles.width, problem.x.dilation) * tile};
    if (std::ranges::count(grids, grid) == 0) grids.push_back(grid);
  }
  return grids;
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  const SimdKernels& simd = simd_kernels(device.simd);
  std::vector<plan::Estimate> estimates;
  const std::int64_t largest_tile = problem.x.stride == 1 ? largest_winograd_tile(problem) : 2;
  for (std::int64_t tile = 2; tile <= largest_tile; tile *= 2) {
    const std::vector<TileGrid> grids = block_grids(problem, tile);
    for (const TileGrid& grid : grids) {
      for (std::int64_t vectors = std::max(simd.max_vectors / 2, 1); vectors <= simd.max_vectors;
           vectors *= 2) {
        const std::int64_t all_panels = ceil_div(problem.filters, vectors * simd.lanes);
        for (std::int64_t panels = all_panels; panels > 0;
             panels = panels == 1 ? 0 : ceil_div(panels, 2)) {
          plan::Configuration configuration{{{"tile", tile},
                                             {"height", grid.height},
                                             {"width", grid.width},
                                             {"vectors", vectors},
                                             {"panels", panels}}};
          const Tiling tiling(problem, configuration, simd);
          if (tiling.scratch_bytes() > device.machine.private_bytes && grid != grids.front()) break;
          estimates.push_back(
              {std::move(configuration),
               plan::predict_seconds(tiling.workload(device.machine), device.machine)});
        }
      }
    }
  }
  return estimates;
}

std::string refusal(const Problem& problem, const hal::Capabilities& /*device*/) {
  const auto suits = [&](const Axis& axis) {
    return axis.kernel == 3 && axis.stride == problem.x.stride &&
           (axis.stride == 1 || (axis.stride == 2 && axis.dilation == 1));
  };
  if (problem.is_exact) return "its transforms round";
  if (!suits(problem.y) || !suits(problem.x))
    return "it needs a 3x3 kernel with no stride, or with a stride of 2 both ways and no dilation";
  return problem.y.dilation * problem.x.dilation <= kMostTiles / 2 ? ""
                                                                   : "the dilation is too large";
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const Tiling tiling(problem, configuration, simd_kernels(device.simd));
  plan::Recipe recipe = tiling.panels.recipe(problem);
  recipe.pack.front().source =
      std::make_shared<PackKernel>(problem, tiling.panels, tiling.side, tiling.simd);
  recipe.packing = fmt::format("winograd {}, {}", tiling.side, recipe.packing);
  recipe.run = {plan::make_step(std::make_shared<Kernel>(tiling),
                                {kInput, plan::kPacked, kBias, kResidual, kOutput},
                                tiling.workload(device.machine), device)};
  return recipe;
}

}  // namespace

Algorithm cpu_winograd() {
  return {"winograd", hal::Code::native, refusal, configurations, recipe, {"tile", "vectors"}};
}

}  // namespace sporkle::conv
