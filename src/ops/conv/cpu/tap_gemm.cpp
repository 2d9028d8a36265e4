// The convolution as a sum of matrix products, one for each tap, over only those pixels for which
// the tap lies inside the image. Wide dilations and long kernels on small images put many taps in
// the padding, which the other algorithms multiply like the rest.
//
// One tap's weights for a chunk of channels stay in L1 while the tile's rows pass.
#include <algorithm>
#include <cmath>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/cpu/blocking.hpp"
#include "ops/conv/cpu/patch.hpp"
#include "ops/conv/cpu/totals.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {
namespace {

using Range = Axis::Range;

// Those among `outputs` whose tap lies inside the image, counted from the first.
Range served(const Axis& axis, std::int64_t tap, Range outputs) {
  return axis.inside(axis.source(outputs.first, tap), axis.stride, outputs.count);
}

double share_inside(const Axis& axis) {
  double products = 0;
  for (std::int64_t tap = 0; tap < axis.kernel; ++tap)
    products += as_double(served(axis, tap, {0, axis.output}).count);
  return products / as_double(axis.kernel * axis.output);
}

// The pixels of a tile that one tap serves.
struct Reach {
  std::int64_t tap;
  Range rows;
  Range columns;
};

// The sizes that follow from a blocking.
struct Tiling {
  Tiling(const Problem& given, const Blocking& chosen, const SimdKernels& kernels)
      : problem(given),
        blocking(chosen),
        simd(kernels),
        reads_in_place(given.input_layout == Layout::nhwc && given.dtype == DType::float32),
        patch(chosen.patch(given)),
        patch_floats(reads_in_place ? 0 : patch.floats()),
        panels{.sets = given.groups,
               .filters = given.filters,
               .terms = given.terms(),
               .width = chosen.vectors * simd.lanes,
               .order = Panels::Order::by_tap,
               .skips_padding = true},
        runs{panels, chosen.panels, chosen.grid.count(given)},
        panel_sums(round_up(chosen.grid.pixels() * panels.width, kLine)) {}

  [[nodiscard]] std::size_t working_bytes() const {
    const std::int64_t floats = patch_floats + ((blocking.panels + 1) * panel_sums);
    return (static_cast<std::size_t>(floats) * sizeof(float)) +
           (static_cast<std::size_t>(blocking.grid.pixels()) * sizeof(std::int64_t));
  }

  // Of an average tile, given the shares of the taps that lie inside the image.
  [[nodiscard]] plan::Workload workload(const hal::Machine& machine, double down,
                                        double across) const {
    // In cycles.
    constexpr double kWorkgroupStart = 400;
    const bool transposes = problem.output_layout == Layout::nchw;
    const double per_output = transposes ? 0.5 : 0.35;

    const TileGrid& grid = blocking.grid;
    const auto row = std::max<std::int64_t>(std::llround(as_double(grid.width) * across), 1);
    // Every chunk loads the sums and stores them again.
    const double chunks = as_double(ceil_div(problem.channels, blocking.channels));
    const double per_row = multiply_cycles(simd, blocking.vectors, row, problem.channels) +
                           (multiply_cycles(simd, blocking.vectors, row, 0) * chunks);
    const double rows = as_double(grid.height * problem.taps() * blocking.panels) * down;
    // In an NCHW patch, every term reads another line.
    const double slowdown = patch.layout() == Layout::nchw ? 1.05 : 1;
    const double filters = as_double(runs.filters());
    const double inputs = as_double(patch.elements_per_channel() * problem.channels);
    const double outputs = as_double(grid.pixels()) * filters;
    const double loading =
        inputs * (cycles_per_loaded(patch) + (kPerLoadedRow / as_double(patch.columns())));
    const double cycles = (rows * per_row * slowdown) + (reads_in_place ? 0 : loading) +
                          (transposes ? filters * as_double(grid.height) * kPerStoredRow : 0) +
                          (outputs * per_output) + kWorkgroupStart;
    return blocked_workload(problem, runs, {cycles, inputs, outputs}, machine);
  }

  Problem problem;
  Blocking blocking;
  const SimdKernels& simd;
  bool reads_in_place;
  Patch patch;
  std::int64_t patch_floats;
  Panels panels;
  PanelRuns runs;
  std::int64_t panel_sums;
};

class Kernel final : public hal::NativeKernel {
 public:
  explicit Kernel(const Tiling& tiling) : t_(tiling), in_(tiling.problem.places(kInput)) {
    for (std::int64_t channel = 0; channel < t_.blocking.channels; ++channel)
      channel_offsets_.push_back(channel * (t_.reads_in_place ? 1 : t_.patch.channel_stride()));
    if (!t_.reads_in_place) tap_offsets_ = t_.patch.term_offsets(1);
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    const std::int64_t taps = t_.problem.taps();
    return t_.working_bytes() + (static_cast<std::size_t>(taps) * sizeof(Reach)) +
           Totals::bytes_for(t_.blocking.panels * t_.panel_sums,
                             taps * ceil_div(t_.problem.channels, t_.blocking.channels));
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    const Problem& problem = t_.problem;
    const Panels& panels = t_.panels;
    const auto [index, group, first_panel, panel_count, first_float] = t_.runs.at(workgroup);
    const Tile tile = t_.blocking.grid.at(problem, index);
    const float* const packed = static_cast<const float*>(buffers[kWeights]) + first_float;

    auto* const patch = reinterpret_cast<float*>(scratch);
    float* const sums = patch + t_.patch_floats;
    float* const spare = sums + (t_.blocking.panels * t_.panel_sums);
    auto* const offsets = reinterpret_cast<std::int64_t*>(spare + t_.panel_sums);
    auto* const reach_room = reinterpret_cast<Reach*>(offsets + tile.pixels());
    const std::span<const Reach> reaches = list_reaches(tile, reach_room);
    const Totals totals{sums, reinterpret_cast<double*>(reach_room + problem.taps()),
                        panel_count * t_.panel_sums};
    for (std::int64_t i = 0; i < panel_count; ++i) {
      for (std::int64_t pixel = 0; pixel < tile.pixels(); ++pixel) {
        std::copy_n(packed + (i * panels.floats_each()), panels.width,
                    sums + (i * t_.panel_sums) + (pixel * panels.width));
      }
    }

    for (std::int64_t channel = 0, block = 0; channel < problem.channels;
         channel += t_.blocking.channels) {
      const std::int64_t channels = std::min(t_.blocking.channels, problem.channels - channel);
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
        totals.before_block(block++,
                            channel + channels == problem.channels && r + 1 == reaches.size());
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
               .vectors = static_cast<int>(t_.blocking.vectors)});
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
      const Range rows = served(p.y, r, {tile.y, tile.height});
      for (std::int64_t s = 0; rows.count > 0 && s < p.x.kernel; ++s) {
        const Range columns = served(p.x, s, {tile.x, tile.width});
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
                ? in_.at(tile.image, 0, p.y.source(tile.y + y, r), p.x.source(tile.x + x, s))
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
  Places in_;
  std::vector<std::int64_t> channel_offsets_;
  std::vector<std::int64_t> tap_offsets_;  // In the patch.
};

std::string refusal(const Problem& problem, const hal::Capabilities& /*device*/) {
  if (problem.channels < 8) return "it needs 8 channels or more in a group";
  return problem.reads_padding() ? "" : "no window reaches any padding";
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  const SimdKernels& simd = simd_kernels(device.simd);
  const hal::Machine& machine = device.machine;
  const double down = share_inside(problem.y);
  const double across = share_inside(problem.x);

  std::vector<plan::Estimate> estimates;
  for (std::int64_t vectors = std::max(simd.max_vectors / 2, 1); vectors <= simd.max_vectors;
       ++vectors) {
    const std::int64_t width = vectors * simd.lanes;
    const std::int64_t channels =
        chunk_channels(problem.channels, 1, width, machine.near_bytes / 2);
    for (const TileGrid& grid : tile_grids(problem, Blocking::kMaxTilePixels)) {
      for (std::int64_t panels = ceil_div(problem.filters, width);; panels = ceil_div(panels, 2)) {
        const Tiling tiling(problem, {grid, vectors, panels, channels}, simd);
        if (tiling.working_bytes() <= machine.private_bytes / 2 ||
            (panels == 1 && estimates.empty())) {
          estimates.push_back(
              {tiling.blocking.configuration(),
               plan::predict_seconds(tiling.workload(machine, down, across), machine)});
        }
        if (panels == 1) break;
      }
    }
  }
  return estimates;
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const Tiling tiling(problem, Blocking::from(configuration, problem), simd_kernels(device.simd));
  plan::Recipe recipe = tiling.panels.recipe(problem);
  recipe.run = {plan::make_step(
      std::make_shared<Kernel>(tiling), {kInput, plan::kPacked, kBias, kResidual, kOutput},
      tiling.workload(device.machine, share_inside(problem.y), share_inside(problem.x)), device)};
  return recipe;
}

}  // namespace

Algorithm cpu_tap_gemm() {
  return {"tap-gemm", hal::Code::native, refusal, configurations, recipe, {"vectors"}};
}

}  // namespace sporkle::conv
