#include "ops/conv/cpu/planar.hpp"

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "core/math.hpp"
#include "ops/conv/cpu/epilogue.hpp"
#include "ops/conv/cpu/panel.hpp"

namespace sporkle::conv {
namespace {

// For the cost model: one term of one panel.
double cycles_per_term(const SimdKernels& simd, std::int64_t filters, std::int64_t spans) {
  constexpr double kMultiplyAddLatency = 4;
  if (filters == 0) return 0;
  const auto width = static_cast<int>(PlanarTiling::panel_width(filters));
  const auto blocks =
      static_cast<double>(ceil_div(spans, spans_in_registers(width, simd.max_vectors)));
  return std::max(static_cast<double>(spans) * std::max(1.0, width * 0.55),
                  blocks * kMultiplyAddLatency);
}

class Kernel final : public hal::NativeKernel {
 public:
  explicit Kernel(const PlanarTiling& tiling)
      : t_(tiling), term_offsets_(tiling.patch.term_offsets(tiling.problem.channels)) {}

  [[nodiscard]] std::size_t scratch_bytes() const override { return t_.scratch_bytes(); }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    // Consecutive workgroups read neighbouring memory.
    const std::int64_t tiles = t_.share.grid.count(t_.problem);
    const std::int64_t runs = ceil_div(t_.problem.groups, t_.run);
    const std::int64_t place = workgroup % (tiles * runs);
    const Tile tile =
        t_.share.grid.at(t_.problem, t_.transposes_input ? place / runs : place % tiles);
    const std::int64_t first = (t_.transposes_input ? place % runs : place / tiles) * t_.run;
    const std::int64_t end = std::min(first + t_.run, t_.problem.groups);
    const std::int64_t first_filter = workgroup / (tiles * runs) * t_.share.filters;
    const Filters filters{first_filter,
                          std::min(t_.share.filters, t_.problem.filters - first_filter)};

    auto* const planes = reinterpret_cast<float*>(scratch);
    float* const sums = planes + t_.patch.floats();
    auto* const span_room = reinterpret_cast<Span*>(sums + (2 * t_.sum_floats));
    auto* const strip_room = reinterpret_cast<Patch::Strip*>(span_room + t_.max_spans);
    const std::span<const Span> spans = list_spans(tile, span_room);
    const std::int64_t group_sums =
        t_.clamp ? 0 : filters.count * std::ssize(spans) * t_.simd.lanes;
    std::span<const Patch::Strip> strips;
    t_.patch.clear_padding(tile, planes);

    for (std::int64_t group = first; group < end; group += t_.bundle) {
      const std::int64_t groups = std::min(t_.bundle, end - group);
      if (group == first || groups < t_.bundle)
        strips = t_.patch.list_strips(tile, groups * t_.problem.channels, strip_room);
      for (const Patch::Strip& strip : strips)
        t_.patch.load(t_.simd, strip, group * t_.problem.channels, buffers[kInput], planes);
      for (std::int64_t i = 0; i < groups; ++i) {
        multiply(buffers, group + i, filters,
                 planes + (i * t_.problem.channels * t_.patch.channel_stride()), spans,
                 sums + (i * group_sums));
      }
      if (!t_.clamp)
        finish_bundle(buffers, tile, (group * t_.problem.filters) + filters.first,
                      groups * filters.count, sums);
    }
  }

 private:
  // Within a group.
  struct Filters {
    std::int64_t first;
    std::int64_t count;
  };

  std::span<const Span> list_spans(const Tile& tile, Span* spans) const {
    const ImageAxes out = t_.problem.output().strides(Layout::nchw);
    const std::int64_t rows = t_.rows_join ? 1 : tile.height;
    const std::int64_t length = t_.rows_join ? tile.pixels() : tile.width;
    std::int64_t count = 0;
    for (std::int64_t y = 0; y < rows; ++y) {
      const std::int64_t offset = t_.patch.pixel_offset(y, 0);
      const std::int64_t place = (tile.image * out.batch) + ((tile.y + y) * out.height) + tile.x;
      for (std::int64_t x = 0; x < length; x += t_.simd.lanes, ++count) {
        // Scratch memory takes whole vectors.
        const std::int64_t pixels = t_.clamp ? std::min(t_.simd.lanes, length - x) : t_.simd.lanes;
        spans[count] = {offset + x, t_.clamp ? place + x : count * t_.simd.lanes,
                        static_cast<std::size_t>(pixels)};
      }
    }
    return {spans, static_cast<std::size_t>(count)};
  }

  // Into the output if it can, or else into `sums`, as [filter][span][lane].
  void multiply(const Buffers& buffers, std::int64_t group, Filters filters, const float* planes,
                std::span<const Span> spans, float* sums) const {
    PlaneDelivery to{.output = sums, .filter_stride = std::ssize(spans) * t_.simd.lanes};
    if (t_.clamp) {
      const std::int64_t plane = t_.problem.y.output * t_.problem.x.output;
      const std::int64_t first = ((group * t_.problem.filters) + filters.first) * plane;
      to = {.output = static_cast<float*>(buffers[kOutput]) + first,
            .residual = t_.problem.has_residual
                            ? static_cast<const float*>(buffers[kResidual]) + first
                            : nullptr,
            .filter_stride = plane,
            .clamp = *t_.clamp};
    }
    const float* panel = static_cast<const float*>(buffers[kWeights]) +
                         (((group * t_.panels.per_set()) + (filters.first / t_.panels.width)) *
                          t_.panels.floats_each());
    for (std::int64_t filter = 0; filter < filters.count; filter += t_.panels.width) {
      t_.simd.multiply_planes(
          {planes, spans, term_offsets_, panel, t_.panels.width, to.from(filter, filters.count)});
      panel += t_.panels.floats_each();
    }
  }

  void finish_bundle(const Buffers& buffers, const Tile& tile, std::int64_t first_filter,
                     std::int64_t filters, float* sums) const {
    const std::int64_t pitch = t_.rows_join ? tile.width : round_up(tile.width, t_.simd.lanes);
    const std::int64_t pixels = t_.count_spans(tile.height, tile.width) * t_.simd.lanes;
    const SumBlock block{.values = sums,
                         .layout = Layout::nchw,
                         .strides = {0, pixels, pitch, 1},
                         .floats = pixels * filters,
                         .first_filter = first_filter,
                         .filters = filters};
    finish(t_.simd, t_.problem, tile, block, buffers, sums + t_.sum_floats);
  }

  PlanarTiling t_;
  std::vector<std::int64_t> term_offsets_;
};

}  // namespace

std::int64_t PlanarTiling::panel_width(std::int64_t filters) {
  const std::int64_t even = even_part(filters, kMaxPlanes);
  return even == 1 ? 1 : round_up(even, 2);
}

std::int64_t PlanarTiling::bundle_of(const Problem& problem) {
  if (problem.input_layout == Layout::nchw && problem.output_layout == Layout::nchw) return 1;
  return std::min(problem.groups, ceil_div(kLine, std::min(problem.channels, problem.filters)));
}

PlanarTiling::PlanarTiling(Problem flat, const Share& chosen, const SimdKernels& kernels)
    : problem(std::move(flat)),
      share(chosen),
      simd(kernels),
      transposes_input(problem.input_layout == Layout::nhwc),
      transposes_output(problem.output_layout == Layout::nhwc),
      clamp(transposes_output ? std::nullopt : clamp_in_registers(problem)),
      bundle(bundle_of(problem)),
      run(share.bundles * bundle),
      channels(bundle * problem.channels),
      filters(bundle * share.filters),
      patch(problem, share.grid, channels, Layout::nchw, true),
      rows_join(share.grid.width == problem.x.output &&
                share.grid.width == patch.pixel_offset(1, 0)),
      max_spans(count_spans(share.grid.height, share.grid.width)),
      sum_floats(clamp ? 0 : round_up(max_spans * simd.lanes * filters, kLine)),
      panels{problem.groups, problem.filters, problem.terms(), panel_width(problem.filters)} {}

std::int64_t PlanarTiling::count_spans(std::int64_t height, std::int64_t width) const {
  return rows_join ? ceil_div(height * width, simd.lanes) : height * ceil_div(width, simd.lanes);
}

std::size_t PlanarTiling::working_bytes() const {
  const std::int64_t floats = patch.floats() + (2 * sum_floats);
  return (static_cast<std::size_t>(floats) * sizeof(float)) +
         (static_cast<std::size_t>(max_spans) * sizeof(Span));
}

std::size_t PlanarTiling::scratch_bytes() const {
  return working_bytes() + (static_cast<std::size_t>(patch.max_strips()) * sizeof(Patch::Strip));
}

plan::Workload PlanarTiling::workload(const hal::Machine& machine) const {
  constexpr double kWorkgroupStart = 300;  // Cycles, as are the next four.
  constexpr double kBundleStart = 200;
  constexpr double kPerSpan = 3;
  constexpr double kPerTransposed = 0.4;
  constexpr double kPerPlane = 6;
  const double loaded = as_double(patch.elements_per_channel() * channels);
  const double sums = as_double(max_spans * simd.lanes * filters);
  const double per_term =
      (as_double(share.filters / panels.width) * cycles_per_term(simd, panels.width, max_spans)) +
      cycles_per_term(simd, share.filters % panels.width, max_spans);
  const double per_copied = patch.gathers() ? 0.5 : 0.2;
  const double per_finished = clamp ? 0.1 : 0.3;
  const bool shares_lines = !transposes_output && share.grid.pixels() % kLine != 0 &&
                            share.grid.count(problem) > problem.batch;
  const double work = (shares_lines ? kPerStoredRow * as_double(filters) : 0) +
                      (per_term * as_double(bundle * problem.terms())) +
                      (loaded * (transposes_input ? kPerTransposed : per_copied)) +
                      (sums * (transposes_output ? kPerTransposed : per_finished)) +
                      (kPerPlane * as_double(channels + filters));
  // The more filters share each load, the less it matters where it comes from.
  const bool fits =
      static_cast<std::size_t>(patch.floats()) * sizeof(float) <= machine.near_bytes * 3 / 4;
  const double slowdown = fits ? 1 : 1 + (0.3 / as_double(panels.width));
  const double start = kWorkgroupStart + (kPerSpan * as_double(max_spans));
  const double bundles = as_double(share.bundles);
  const double cycles = start + (bundles * (kBundleStart + (work * slowdown)));

  const std::int64_t tiles = share.grid.count(problem);
  const std::int64_t groups =
      tiles * ceil_div(problem.groups, run) * ceil_div(problem.filters, share.filters);
  const double weights = as_double(run * share.filters * problem.terms());
  return {.groups = groups,
          .operations = cycles * machine.lanes,
          .bytes = ((bundles * (loaded + (2 * sums))) +
                    weights_fetched(weights, as_double(patch.floats()), tiles, groups, machine)) *
                   sizeof(float),
          .footprint = problem.image_bytes()};
}

plan::Recipe planar_recipe(const PlanarTiling& tiling, const hal::Capabilities& device) {
  plan::Recipe recipe = tiling.panels.recipe(tiling.problem);
  recipe.run = {plan::make_step(std::make_shared<Kernel>(tiling),
                                {kInput, plan::kPacked, kBias, kResidual, kOutput},
                                tiling.workload(device.machine), device)};
  return recipe;
}

}  // namespace sporkle::conv
