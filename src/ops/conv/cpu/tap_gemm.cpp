// The convolution as a sum of matrix products, one for each tap, over only those pixels for which
// the tap lies inside the image. Wide dilations and long kernels on small images put many taps in
// the padding, which the other algorithms multiply like the rest.
//
// A workgroup takes one tile and a run of filter panels, and walks the channels in chunks. One
// tap's weights for a chunk stay in L1 while the tile's rows pass.
#include <algorithm>
#include <cmath>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/cpu/panel.hpp"
#include "ops/conv/cpu/patch.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {
namespace {

// Of the outputs along one axis.
struct Range {
  std::int64_t first;
  std::int64_t count;
};

// Those among `outputs` whose tap lies inside the image, counted from the first.
Range inside(const Axis& axis, std::int64_t tap, Range outputs) {
  const std::int64_t start = axis.source(outputs.first, tap);
  const auto before = [&](std::int64_t edge) {
    return start < edge ? std::min(ceil_div(edge - start, axis.stride), outputs.count) : 0;
  };
  return {before(0), before(axis.input) - before(0)};
}

double share_inside(const Axis& axis) {
  double products = 0;
  for (std::int64_t tap = 0; tap < axis.kernel; ++tap)
    products += as_double(inside(axis, tap, {0, axis.output}).count);
  return products / as_double(axis.kernel * axis.output);
}

// The pixels of a tile that one tap serves.
struct Reach {
  std::int64_t tap;
  Range rows;
  Range columns;
};

// The sizes that follow from a configuration.
struct Tiling {
  Tiling(const Problem& given, const plan::Configuration& c, const SimdKernels& kernels)
      : problem(given),
        simd(kernels),
        grid{c["height"], c["width"]},
        vectors(c["vectors"]),
        run_panels(c["panels"]),
        chunk(c["channels"]),
        reads_in_place(given.input_layout == Layout::nhwc && given.dtype == DType::float32),
        patch(given, grid, chunk),
        patch_floats(reads_in_place ? 0 : patch.floats()),
        panels{given.groups, given.filters, given.terms(), vectors * simd.lanes,
               Panels::Order::by_tap},
        tiles(grid.count(given)),
        panel_runs(ceil_div(panels.per_set(), run_panels)),
        panel_sums(round_up(grid.pixels(), 4) * panels.width) {}

  [[nodiscard]] std::size_t scratch_bytes() const {
    const std::int64_t floats = patch_floats + ((run_panels + 2) * panel_sums);
    return (static_cast<std::size_t>(floats) * sizeof(float)) +
           (static_cast<std::size_t>(grid.pixels()) * sizeof(std::int64_t)) +
           (static_cast<std::size_t>(problem.taps()) * sizeof(Reach));
  }

  // Of an average tile, given the shares of the taps that lie inside the image.
  [[nodiscard]] plan::Workload workload(const hal::Machine& machine, double down,
                                        double across) const {
    constexpr double kWorkgroupStart = 400;  // Cycles, as are the next three.
    constexpr double kPerLoadedRow = 3;
    const double per_loaded = patch.gathers() ? 1.0 : 0.3;
    const bool transposes = problem.output_layout == Layout::nchw;
    const double per_output = transposes ? 0.6 : 0.35;
    // In NCHW, every term reads another line.
    const double slowdown = problem.input_layout == Layout::nchw ? 1.05 : 1;

    const auto row = std::max<std::int64_t>(std::llround(as_double(grid.width) * across), 1);
    // Every chunk loads the sums and stores them again.
    const double per_row =
        multiply_cycles(simd, vectors, row, problem.channels) +
        (multiply_cycles(simd, vectors, row, 0) * as_double(ceil_div(problem.channels, chunk)));
    const double rows = as_double(grid.height * problem.taps() * run_panels) * down;
    const double filters = as_double(run_panels * panels.width);
    const double inputs = as_double(patch.elements_per_channel() * problem.channels);
    const double outputs = as_double(grid.pixels()) * filters;
    const double loading = inputs * (per_loaded + (kPerLoadedRow / as_double(patch.columns())));
    const double cycles = (rows * per_row * slowdown) + (reads_in_place ? 0 : loading) +
                          (transposes ? filters * as_double(grid.height) * kPerStoredRow : 0) +
                          (outputs * per_output) + kWorkgroupStart;

    const std::int64_t groups = tiles * problem.groups * panel_runs;
    const double scratch = static_cast<double>(machine.private_bytes) / sizeof(float) / 2;
    const double weights =
        weights_fetched(filters * as_double(problem.terms()), scratch, tiles, groups, machine);
    return {.groups = groups,
            .operations = cycles * machine.lanes,
            .bytes = (inputs + weights + (2 * outputs)) * sizeof(float),
            .footprint = problem.image_bytes()};
  }

  Problem problem;
  const SimdKernels& simd;
  TileGrid grid;
  std::int64_t vectors;     // Per panel.
  std::int64_t run_panels;  // Per workgroup.
  std::int64_t chunk;       // In channels.
  bool reads_in_place;
  Patch patch;
  std::int64_t patch_floats;
  Panels panels;
  std::int64_t tiles;
  std::int64_t panel_runs;
  std::int64_t panel_sums;
};

class Kernel final : public hal::NativeKernel {
 public:
  explicit Kernel(const Tiling& tiling)
      : t_(tiling), in_(tiling.problem.input().strides(Layout::nhwc)) {
    for (std::int64_t channel = 0; channel < t_.chunk; ++channel)
      channel_offsets_.push_back(channel * (t_.reads_in_place ? 1 : t_.patch.channel_stride()));
    if (!t_.reads_in_place) tap_offsets_ = t_.patch.term_offsets(1);
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return t_.scratch_bytes(); }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    const Problem& problem = t_.problem;
    const Panels& panels = t_.panels;
    const std::int64_t run = workgroup / t_.tiles;
    const Tile tile = t_.grid.at(problem, workgroup % t_.tiles);
    const std::int64_t group = run / t_.panel_runs;
    const std::int64_t first_panel = run % t_.panel_runs * t_.run_panels;
    const std::int64_t panel_count = std::min(t_.run_panels, panels.per_set() - first_panel);
    const float* const packed = static_cast<const float*>(buffers[kWeights]) +
                                (((group * panels.per_set()) + first_panel) * panels.floats_each());

    auto* const patch = reinterpret_cast<float*>(scratch);
    float* const sums = patch + t_.patch_floats;
    float* const spare = sums + (t_.run_panels * t_.panel_sums);
    auto* const offsets = reinterpret_cast<std::int64_t*>(spare + (2 * t_.panel_sums));
    const std::span<const Reach> reaches =
        list_reaches(tile, reinterpret_cast<Reach*>(offsets + tile.pixels()));
    for (std::int64_t i = 0; i < panel_count; ++i) {
      for (std::int64_t pixel = 0; pixel < tile.pixels(); ++pixel) {
        std::copy_n(packed + (i * panels.floats_each()), panels.width,
                    sums + (i * t_.panel_sums) + (pixel * panels.width));
      }
    }

    for (std::int64_t channel = 0; channel < problem.channels; channel += t_.chunk) {
      const std::int64_t channels = std::min(t_.chunk, problem.channels - channel);
      const std::int64_t first_channel = (group * problem.channels) + channel;
      if (!t_.reads_in_place)  // Its padding is never read, and so needs no clearing.
        t_.patch.load(t_.simd, tile, first_channel, channels, buffers[kInput], patch);
      const float* const values =
          t_.reads_in_place ? static_cast<const float*>(buffers[kInput]) + first_channel : patch;
      // Past the last reach come those of the next chunk.
      const auto weights_of = [&](std::size_t reach, std::int64_t panel) {
        const std::int64_t term = (reaches[reach % reaches.size()].tap * problem.channels) +
                                  channel + (reach < reaches.size() ? 0 : channels);
        return packed + (panel * panels.floats_each()) + ((1 + term) * panels.width);
      };

      for (std::size_t r = 0; r < reaches.size(); ++r) {
        fill_offsets(tile, reaches[r], offsets);
        for (std::int64_t i = 0; i < panel_count; ++i) {
          multiply(
              reaches[r], tile.width,
              {.patch = values,
               .pixel_offsets = offsets,
               .pixels = reaches[r].columns.count,
               .term_offsets = channel_offsets_.data(),
               .terms = channels,
               .weights = weights_of(r, i),
               .next_weights = i + 1 < panel_count ? weights_of(r, i + 1) : weights_of(r + 1, 0),
               .bias = nullptr,
               .sums = sums + (i * t_.panel_sums),
               .vectors = static_cast<int>(t_.vectors)});
        }
      }
    }

    for (std::int64_t i = 0; i < panel_count; ++i) {
      finish_panel(t_.simd, problem, panels, tile,
                   {sums + (i * t_.panel_sums), tile.width, group, first_panel + i}, buffers,
                   spare);
    }
  }

 private:
  std::span<const Reach> list_reaches(const Tile& tile, Reach* room) const {
    const Problem& p = t_.problem;
    std::size_t count = 0;
    for (std::int64_t r = 0; r < p.y.kernel; ++r) {
      const Range rows = inside(p.y, r, {tile.y, tile.height});
      for (std::int64_t s = 0; rows.count > 0 && s < p.x.kernel; ++s) {
        const Range columns = inside(p.x, s, {tile.x, tile.width});
        if (columns.count > 0) room[count++] = {(r * p.x.kernel) + s, rows, columns};
      }
    }
    return {room, count};
  }

  // Where the first channel of each pixel in the reach is, row by row.
  void fill_offsets(const Tile& tile, const Reach& reach, std::int64_t* offsets) const {
    const Problem& p = t_.problem;
    const std::int64_t r = reach.tap / p.x.kernel;
    const std::int64_t s = reach.tap % p.x.kernel;
    for (std::int64_t y = reach.rows.first; y < reach.rows.first + reach.rows.count; ++y) {
      for (std::int64_t x = reach.columns.first; x < reach.columns.first + reach.columns.count;
           ++x) {
        *offsets++ =
            t_.reads_in_place
                ? (tile.image * in_.batch) + (p.y.source(tile.y + y, r) * in_.height) +
                      (p.x.source(tile.x + x, s) * in_.width)
                : t_.patch.pixel_offset(y, x) + tap_offsets_[static_cast<std::size_t>(reach.tap)];
      }
    }
  }

  // `product` is for one row, with the sums of the whole tile. The rows share the prefetching.
  void multiply(const Reach& reach, std::int64_t pitch, PanelProduct product) const {
    const std::int64_t width = t_.panels.width;
    std::int64_t rows = reach.rows.count;
    if (product.pixels == pitch) product.pixels *= std::exchange(rows, 1);
    product.sums += ((reach.rows.first * pitch) + reach.columns.first) * width;
    const std::int64_t share = product.terms / rows * width;
    for (std::int64_t row = 0; row < rows; ++row) {
      t_.simd.multiply_panel(product);
      product.pixel_offsets += product.pixels;
      product.sums += pitch * width;
      product.next_weights += share;
    }
  }

  Tiling t_;
  ImageAxes in_;
  std::vector<std::int64_t> channel_offsets_;
  std::vector<std::int64_t> tap_offsets_;  // In the patch.
};

std::string refusal(const Problem& problem, const hal::Capabilities& /*device*/) {
  if (problem.channels < 8) return "it needs 8 channels or more in a group";
  const bool is_padded = share_inside(problem.y) < 1 || share_inside(problem.x) < 1;
  return is_padded ? "" : "no window reaches any padding";
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  constexpr std::int64_t kMaxTilePixels = 512;
  constexpr std::int64_t kFewestTerms = 128;  // Or starting each block would dominate.
  const SimdKernels& simd = simd_kernels(device.simd);
  const hal::Machine& machine = device.machine;
  const double down = share_inside(problem.y);
  const double across = share_inside(problem.x);

  std::vector<plan::Estimate> estimates;
  for (std::int64_t vectors = std::max(simd.max_vectors / 2, 1); vectors <= simd.max_vectors;
       ++vectors) {
    const std::int64_t width = vectors * simd.lanes;
    const auto in_half_of_l1 =
        static_cast<std::int64_t>(machine.near_bytes / 2 / sizeof(float)) / width;
    const std::int64_t chunks = ceil_div(problem.channels, std::max(in_half_of_l1, kFewestTerms));
    const std::int64_t chunk =
        std::min(round_up(ceil_div(problem.channels, chunks), kLine), problem.channels);
    for (const TileGrid& grid : tile_grids(problem, kMaxTilePixels)) {
      for (std::int64_t panels = ceil_div(problem.filters, width);; panels = ceil_div(panels, 2)) {
        plan::Configuration configuration{{{"height", grid.height},
                                           {"width", grid.width},
                                           {"vectors", vectors},
                                           {"panels", panels},
                                           {"channels", chunk}}};
        const Tiling tiling(problem, configuration, simd);
        if (tiling.scratch_bytes() <= machine.private_bytes / 2 ||
            (panels == 1 && estimates.empty())) {
          estimates.push_back(
              {std::move(configuration),
               plan::predict_seconds(tiling.workload(machine, down, across), machine)});
        }
        if (panels == 1) break;
      }
    }
  }
  return estimates;
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device) {
  const Tiling tiling(problem, configuration, simd_kernels(device.simd));
  plan::Recipe recipe = tiling.panels.recipe(problem);
  recipe.run = {plan::make_step(
      std::make_shared<Kernel>(tiling), {kInput, plan::kPacked, kBias, kResidual, kOutput},
      tiling.workload(device.machine, share_inside(problem.y), share_inside(problem.x)), device)};
  return recipe;
}

}  // namespace

Algorithm cpu_tap_gemm() {
  return {"tap-gemm", hal::Code::native, refusal, configurations, recipe};
}

}  // namespace sporkle::conv
