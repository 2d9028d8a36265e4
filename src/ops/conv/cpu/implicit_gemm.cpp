// The convolution as a matrix product that reads its left matrix straight from a patch of the
// input.
//
// For each chunk of channels, a workgroup loads the patch, which stays in L2, and multiplies it
// with each panel's weights, which stay in L1, a few pixels at a time in registers.
#include <algorithm>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/cpu/blocking.hpp"
#include "ops/conv/cpu/epilogue.hpp"
#include "ops/conv/cpu/patch.hpp"
#include "ops/conv/cpu/totals.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {
namespace {

// The sizes that follow from a blocking.
struct Tiling {
  Tiling(const Problem& flat, const Blocking& chosen, const SimdKernels& kernels)
      : problem(flat),
        blocking(chosen),
        simd(kernels),
        patch(chosen.patch(flat)),
        panels{flat.groups, flat.filters, flat.terms(), chosen.vectors * kernels.lanes},
        runs{panels, chosen.panels, chosen.grid.count(flat)},
        chunks(ceil_div(flat.channels, chosen.channels)),
        panel_sums(round_up(chosen.grid.pixels() * panels.width, kLine)) {}

  // With one chunk, a panel is finished before the next begins, and they share their memory.
  [[nodiscard]] std::int64_t sum_floats() const {
    return (chunks > 1 ? blocking.panels : 1) * panel_sums;
  }

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const;

  Problem problem;
  Blocking blocking;
  const SimdKernels& simd;
  Patch patch;
  Panels panels;
  PanelRuns runs;
  std::int64_t chunks;
  std::int64_t panel_sums;
};

plan::Workload Tiling::workload(const hal::Machine& machine) const {
  // In cycles.
  constexpr double kWorkgroupStart = 300;
  const bool transposes = problem.output_layout == Layout::nchw;
  const bool finishes_in_l1 =
      static_cast<std::size_t>(panel_sums) * sizeof(float) <= machine.near_bytes * 3 / 4;
  const double per_output = (transposes ? 0.35 : 0.2) * (finishes_in_l1 ? 1 : 1.5);

  const double pixels = as_double(blocking.grid.pixels());
  const double per_panel =
      multiply_cycles(simd, blocking.vectors, blocking.grid.pixels(), problem.terms()) +
      (multiply_cycles(simd, blocking.vectors, blocking.grid.pixels(), 0) * as_double(chunks - 1));
  const double filters = as_double(runs.filters());
  const double loaded = as_double(patch.elements_per_channel() * problem.channels);
  const double loaded_rows = problem.input_layout == Layout::nchw
                                 ? as_double(problem.channels * blocking.grid.height)
                                 : as_double(patch.elements_per_channel() * chunks);
  const double stored_rows = transposes ? filters * as_double(blocking.grid.height) : 0;
  // With one tap in an NCHW patch, every term reads another line.
  const double slowdown = patch.layout() == Layout::nchw && problem.taps() == 1 ? 1.05 : 1;
  const double cycles = (per_panel * slowdown * as_double(blocking.panels)) +
                        (loaded * cycles_per_loaded(patch)) + (loaded_rows * kPerLoadedRow) +
                        (stored_rows * kPerStoredRow) + (pixels * filters * per_output) +
                        kWorkgroupStart;
  return blocked_workload(problem, runs, {cycles, loaded, pixels * filters}, machine);
}

// A copy of the patch pays only if many panels read it.
bool can_read_in_place(const Tiling& tiling) {
  constexpr std::int64_t kMostPanels = 4;
  const Problem& problem = tiling.problem;
  return problem.input_layout == Layout::nhwc && problem.dtype == DType::float32 &&
         problem.taps() == 1 && !problem.reads_padding() && tiling.blocking.panels <= kMostPanels;
}

class Kernel final : public hal::NativeKernel {
 public:
  explicit Kernel(const Tiling& tiling)
      : t_(tiling),
        term_offsets_(tiling.patch.term_offsets(tiling.blocking.channels)),
        clamp_(tiling.problem.output_layout == Layout::nhwc ? clamp_in_registers(tiling.problem)
                                                            : std::nullopt),
        reads_in_place_(can_read_in_place(tiling)) {}

  [[nodiscard]] std::size_t scratch_bytes() const override {
    const std::int64_t floats = t_.patch.floats() + t_.sum_floats() + t_.panel_sums;
    return (static_cast<std::size_t>(floats) * sizeof(float)) +
           (static_cast<std::size_t>(2 * t_.blocking.grid.pixels()) * sizeof(std::int64_t)) +
           Totals::bytes_for(t_.sum_floats(), t_.chunks);
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    const Problem& problem = t_.problem;
    const Panels& panels = t_.panels;
    const auto [index, group, first_panel, panel_count, first_float] = t_.runs.at(workgroup);
    const Tile tile = t_.blocking.grid.at(problem, index);
    const float* const packed = static_cast<const float*>(buffers[kWeights]) + first_float;

    auto* const patch = reinterpret_cast<float*>(scratch);
    float* const sums = patch + t_.patch.floats();
    float* const spare = sums + t_.sum_floats();
    auto* const pixel_offsets = reinterpret_cast<std::int64_t*>(spare + t_.panel_sums);
    std::int64_t* const places = pixel_offsets + tile.pixels();
    const Totals totals{sums, reinterpret_cast<double*>(places + tile.pixels()), t_.sum_floats()};
    fill_tables(tile, pixel_offsets, places);
    t_.patch.clear_padding(tile, patch);

    for (std::int64_t block = 0; block < t_.chunks; ++block) {
      const std::int64_t channel = block * t_.blocking.channels;
      const std::int64_t channels = std::min(t_.blocking.channels, problem.channels - channel);
      const bool is_last = channel + channels == problem.channels;
      totals.before_block(block, is_last);
      const std::int64_t terms = channels * problem.taps();
      const float* const chunk = packed + ((1 + (channel * problem.taps())) * panels.width);
      const float* const after_chunk = is_last ? chunk : chunk + (terms * panels.width);
      const std::int64_t first_channel = (group * problem.channels) + channel;
      if (!reads_in_place_)
        t_.patch.load(t_.simd, tile, first_channel, channels, buffers[kInput], patch);
      const float* const values =
          reads_in_place_ ? static_cast<const float*>(buffers[kInput]) + first_channel : patch;

      for (std::int64_t i = 0; i < panel_count; ++i) {
        const std::int64_t panel = i * panels.floats_each();
        float* const panel_sums = sums + (t_.chunks > 1 ? i * t_.panel_sums : 0);
        const Delivery delivery =
            is_last ? delivery_for(buffers, group, first_panel + i, places) : Delivery();
        t_.simd.multiply_panel({.patch = values,
                                .pixel_offsets = pixel_offsets,
                                .pixels = tile.pixels(),
                                .term_offsets = term_offsets_.data(),
                                .terms = terms,
                                .weights = chunk + panel,
                                .next_weights = i + 1 < panel_count
                                                    ? chunk + panel + panels.floats_each()
                                                    : after_chunk,
                                .bias = channel == 0 ? packed + panel : nullptr,
                                .sums = panel_sums,
                                .vectors = static_cast<int>(t_.blocking.vectors),
                                .delivery = delivery});
        if (is_last && delivery.output == nullptr) {
          finish_panel(t_.simd, problem, panels, tile,
                       {panel_sums, tile.width, group, first_panel + i}, buffers, spare);
        }
      }
    }
  }

 private:
  // For each of the tile's pixels, where its terms begin and where its outputs go.
  void fill_tables(const Tile& tile, std::int64_t* offsets, std::int64_t* places) const {
    const Problem& problem = t_.problem;
    const Places in = problem.places(kInput);
    const ImageAxes out = problem.places(kOutput).strides;
    for (std::int64_t y = tile.y; y < tile.y + tile.height; ++y) {
      for (std::int64_t x = tile.x; x < tile.x + tile.width; ++x) {
        *offsets++ = reads_in_place_
                         ? in.at(tile.image, 0, problem.y.source(y, 0), problem.x.source(x, 0))
                         : t_.patch.pixel_offset(y - tile.y, x - tile.x);
        *places++ = (tile.image * out.batch) + (y * out.height) + (x * out.width);
      }
    }
  }

  // It has no output if the panel must go through the epilogue.
  [[nodiscard]] Delivery delivery_for(const Buffers& buffers, std::int64_t group,
                                      std::int64_t panel, const std::int64_t* places) const {
    const Problem& problem = t_.problem;
    if (!clamp_ || (panel + 1) * t_.panels.width > problem.filters) return {};
    const std::int64_t filter = (group * problem.filters) + (panel * t_.panels.width);
    return {static_cast<float*>(buffers[kOutput]) + problem.output_slice.offset + filter,
            problem.has_residual ? static_cast<const float*>(buffers[kResidual]) +
                                       problem.residual_slice.offset + filter
                                 : nullptr,
            places, *clamp_};
  }

  Tiling t_;
  std::vector<std::int64_t> term_offsets_;
  std::optional<Clamp> clamp_;  // If full panels go straight from the registers to the output.
  bool reads_in_place_;
};

// The weights get a quarter of L1, or half where the pixels only pass through it.
std::set<std::int64_t> chunk_sizes(const Problem& problem, std::int64_t panel_width,
                                   const hal::Machine& machine) {
  const bool passes = problem.taps() == 1 && problem.input_layout == Layout::nhwc;
  const auto within = [&](std::size_t bytes) {
    return chunk_channels(problem.channels, problem.taps(), panel_width, bytes);
  };
  return {within(machine.near_bytes / 4), within(machine.near_bytes / (passes ? 2 : 4))};
}

// For panels of from `fewest` to `most` vectors.
std::vector<plan::Estimate> blockings(const Problem& original, std::int64_t fewest,
                                      std::int64_t most, const hal::Capabilities& device) {
  const Problem problem = flattened(original);
  const SimdKernels& simd = simd_kernels(device.simd);
  const auto cache_floats = static_cast<std::int64_t>(device.machine.private_bytes / sizeof(float));

  std::vector<plan::Estimate> estimates;
  const auto add_runs_of_panels = [&](Blocking blocking) {
    const std::int64_t all_panels = ceil_div(problem.filters, blocking.vectors * simd.lanes);
    for (;; blocking.panels = std::min(2 * blocking.panels, all_panels)) {
      const Tiling tiling(problem, blocking, simd);
      const bool fits = tiling.patch.floats() + tiling.sum_floats() <= cache_floats / 2;
      if (fits || estimates.empty()) {
        estimates.push_back(
            {blocking.configuration(),
             plan::predict_seconds(tiling.workload(device.machine), device.machine)});
      }
      if (blocking.panels == all_panels) return;
    }
  };
  for (std::int64_t vectors = fewest; vectors <= most; ++vectors) {
    for (const std::int64_t channels : chunk_sizes(problem, vectors * simd.lanes, device.machine)) {
      for (const TileGrid& grid : tile_grids(problem, Blocking::kMaxTilePixels))
        add_runs_of_panels({grid, vectors, 1, channels});
    }
  }
  return estimates;
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  return blockings(problem, 1, simd_kernels(device.simd).max_vectors, device);
}

// Most of a network's layers come here at each new bucket, so it weighs no other packing.
std::optional<plan::Estimate> fit(const Problem& problem, const plan::Configuration& like,
                                  const hal::Capabilities& device) {
  return std::ranges::min(blockings(problem, like["vectors"], like["vectors"], device), {},
                          &plan::Estimate::seconds);
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const Problem flat = flattened(problem);
  const Tiling tiling(flat, Blocking::from(configuration, flat), simd_kernels(device.simd));
  plan::Recipe recipe = tiling.panels.recipe(problem);
  recipe.run = {plan::make_step(std::make_shared<Kernel>(tiling),
                                {kInput, plan::kPacked, kBias, kResidual, kOutput},
                                tiling.workload(device.machine), device)};
  return recipe;
}

}  // namespace

Algorithm cpu_implicit_gemm() {
  return {
      "implicit-gemm", hal::Code::native, plan::always_applies, configurations, recipe, {}, fit};
}

}  // namespace sporkle::conv
