// Groups with too few filters to fill a vector. Vectors run along the rows of each channel's plane
// instead, and the weights are broadcast. NHWC is transposed on the way in and out, a bundle of
// groups at a time.
#include <algorithm>
#include <bit>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/cpu/epilogue.hpp"
#include "ops/conv/cpu/pack.hpp"
#include "ops/conv/cpu/patch.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {
namespace {

// Enough groups to use whole lines of an NHWC tensor.
std::int64_t bundle_of(const Problem& problem) {
  if (problem.input_layout == Layout::nchw && problem.output_layout == Layout::nchw) return 1;
  return std::min(problem.groups, ceil_div(kLine, std::min(problem.channels, problem.filters)));
}

// A workgroup takes one tile of a run of bundles.
class GroupKernel final : public hal::NativeKernel {
 public:
  GroupKernel(const Problem& problem, const TileGrid& grid, std::int64_t bundles,
              const SimdKernels& simd)
      : problem_(problem),
        grid_(grid),
        simd_(simd),
        transposes_input_(problem.input_layout == Layout::nhwc),
        transposes_output_(problem.output_layout == Layout::nhwc),
        bundle_(bundle_of(problem)),
        run_(bundles * bundle_),
        channels_(round_up<std::int64_t>(bundle_ * problem.channels, transposes_input_ ? 4 : 1)),
        filters_(round_up<std::int64_t>(bundle_ * problem.filters, transposes_output_ ? 4 : 1)),
        patch_(problem, grid, channels_, true),
        plane_(transposes_input_ ? round_up<std::int64_t>(patch_.elements_per_channel(), 4)
                                 : patch_.channel_stride()),
        patch_floats_(round_up(plane_ * channels_, kLine) + kLine),
        max_spans_(grid.height * ceil_div(grid.width, simd.lanes)),
        sum_floats_(round_up(max_spans_ * simd.lanes * filters_, kLine)),
        panels_{problem.groups, problem.filters, problem.terms(),
                std::min(static_cast<int>(std::bit_ceil(static_cast<unsigned>(problem.filters))),
                         simd.max_vectors)},
        clamp_(transposes_output_ ? std::nullopt : clamp_in_registers(problem)) {
    const std::vector<std::int64_t> taps = patch_.term_offsets(1);
    for (std::int64_t channel = 0; channel < problem.channels; ++channel) {
      for (const std::int64_t tap : taps)
        term_offsets_.push_back((channel * plane_) + within_plane(tap));
    }
  }

  [[nodiscard]] const Panels& panels() const { return panels_; }

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const {
    constexpr double kWorkgroupStart = 300;  // Cycles, as are the next three.
    constexpr double kBundleStart = 200;
    constexpr double kPerSpan = 3;
    constexpr double kPerTransposed = 0.6;
    constexpr double kBeyondL1 = 1.3;
    const auto loaded = static_cast<double>(patch_.elements_per_channel() * channels_);
    const auto sums = static_cast<double>(sum_floats_);
    const auto terms =
        static_cast<double>(bundle_ * panels_.per_set() * max_spans_ * problem_.terms());
    const double per_copied = patch_.gathers() ? 0.5 : 0.2;
    const double per_finished = clamp_ ? 0.1 : 0.3;
    const double per_term = std::max(1.0, static_cast<double>(panels_.width) * 0.55);
    const double work = (terms * per_term) +
                        (loaded * (transposes_input_ ? kPerTransposed : per_copied)) +
                        (sums * (transposes_output_ ? kPerTransposed : per_finished));
    const bool fits =
        static_cast<std::size_t>(patch_floats_) * sizeof(float) <= machine.near_bytes * 3 / 4;
    const double start =
        kWorkgroupStart + (kPerSpan * static_cast<double>(max_spans_)) + (loaded * 0.1);
    const auto bundles = static_cast<double>(ceil_div(run_, bundle_));
    const double cycles = start + (bundles * (kBundleStart + (fits ? work : work * kBeyondL1)));
    return {.groups = grid_.count(problem_) * ceil_div(problem_.groups, run_),
            .operations = cycles * machine.lanes,
            .bytes = bundles * (loaded + (2 * sums)) * sizeof(float),
            .footprint = problem_.image_bytes()};
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return (static_cast<std::size_t>(2 * (patch_floats_ + sum_floats_)) * sizeof(float)) +
           (static_cast<std::size_t>(max_spans_) * sizeof(Span)) +
           (static_cast<std::size_t>(patch_.max_strips()) * sizeof(Patch::Strip));
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    // Consecutive workgroups read neighbouring memory.
    const std::int64_t tiles = grid_.count(problem_);
    const std::int64_t runs = ceil_div(problem_.groups, run_);
    const Tile tile = grid_.at(problem_, transposes_input_ ? workgroup / runs : workgroup % tiles);
    const std::int64_t first = (transposes_input_ ? workgroup % runs : workgroup / tiles) * run_;
    const std::int64_t end = std::min(first + run_, problem_.groups);

    auto* const loaded = reinterpret_cast<float*>(scratch);
    float* const planes = transposes_input_ ? loaded + patch_floats_ : loaded;
    float* const sums = loaded + (2 * patch_floats_);
    auto* const span_room = reinterpret_cast<Span*>(sums + (2 * sum_floats_));
    auto* const strip_room = reinterpret_cast<Patch::Strip*>(span_room + max_spans_);
    const std::span<const Span> spans = list_spans(tile, span_room);
    std::span<const Patch::Strip> strips;
    patch_.clear_padding(tile, loaded);

    for (std::int64_t group = first; group < end; group += bundle_) {
      const std::int64_t groups = std::min(bundle_, end - group);
      if (group == first || groups < bundle_)
        strips = patch_.list_strips(tile, groups * problem_.channels, strip_room);
      for (const Patch::Strip& strip : strips)
        patch_.load(simd_, strip, group * problem_.channels, buffers[kInput], loaded);
      if (transposes_input_) simd_.transpose(loaded, plane_, channels_, planes);
      for (std::int64_t i = 0; i < groups; ++i) {
        multiply(buffers, group + i, planes + (i * problem_.channels * plane_), spans,
                 sums + (i * problem_.filters * std::ssize(spans) * simd_.lanes));
      }
      if (!clamp_) finish_bundle(buffers, tile, group, groups, sums);
    }
  }

 private:
  [[nodiscard]] std::int64_t within_plane(std::int64_t patch_offset) const {
    return transposes_input_ ? patch_offset / channels_ : patch_offset;
  }

  std::span<const Span> list_spans(const Tile& tile, Span* spans) const {
    const ImageAxes out = problem_.output().strides(Layout::nchw);
    std::int64_t count = 0;
    for (std::int64_t y = 0; y < tile.height; ++y) {
      const std::int64_t offset = within_plane(patch_.pixel_offset(y, 0));
      const std::int64_t place = (tile.image * out.batch) + ((tile.y + y) * out.height) + tile.x;
      for (std::int64_t x = 0; x < tile.width; x += simd_.lanes, ++count) {
        spans[count] = {offset + x, clamp_ ? place + x : count * simd_.lanes,
                        static_cast<std::size_t>(std::min(simd_.lanes, tile.width - x))};
      }
    }
    return {spans, static_cast<std::size_t>(count)};
  }

  // Into the output if it can, or else into `sums`, as [filter][span][lane].
  void multiply(const Buffers& buffers, std::int64_t group, const float* planes,
                std::span<const Span> spans, float* sums) const {
    PlaneDelivery to{.output = sums, .filter_stride = std::ssize(spans) * simd_.lanes};
    if (clamp_) {
      const std::int64_t plane = problem_.y.output * problem_.x.output;
      const std::int64_t first = group * problem_.filters * plane;
      to = {.output = static_cast<float*>(buffers[kOutput]) + first,
            .residual = problem_.has_residual
                            ? static_cast<const float*>(buffers[kResidual]) + first
                            : nullptr,
            .filter_stride = plane,
            .clamp = *clamp_};
    }
    const float* panel = static_cast<const float*>(buffers[kWeights]) +
                         (group * panels_.per_set() * panels_.floats_each());
    for (std::int64_t filter = 0; filter < problem_.filters; filter += panels_.width) {
      simd_.multiply_planes(
          {planes, spans, term_offsets_, panel, panels_.width, to.from(filter, problem_.filters)});
      panel += panels_.floats_each();
    }
  }

  void finish_bundle(const Buffers& buffers, const Tile& tile, std::int64_t first_group,
                     std::int64_t groups, float* sums) const {
    const std::int64_t pitch = round_up(tile.width, simd_.lanes);
    const std::int64_t pixels = tile.height * pitch;
    float* spare = sums + sum_floats_;
    SumBlock block{.values = sums,
                   .strides = {0, pixels, pitch, 1},
                   .floats = round_up(pixels * filters_, kLine),
                   .first_filter = first_group * problem_.filters,
                   .filters = groups * problem_.filters};
    if (transposes_output_) {
      simd_.transpose(sums, filters_, pixels, spare);
      std::swap(block.values, spare);
      block.strides = {0, 1, pitch * filters_, filters_};
    }
    finish(simd_, problem_, tile, block, buffers, spare);
  }

  Problem problem_;
  TileGrid grid_;
  const SimdKernels& simd_;
  bool transposes_input_;
  bool transposes_output_;
  std::int64_t bundle_;  // In groups, as is the next.
  std::int64_t run_;
  std::int64_t channels_;  // Of a bundle, padded for transposing, as is the next.
  std::int64_t filters_;
  Patch patch_;
  std::int64_t plane_;  // Floats from one channel to the next.
  std::int64_t patch_floats_;
  std::int64_t max_spans_;
  std::int64_t sum_floats_;
  Panels panels_;
  std::optional<Clamp> clamp_;  // If sums go straight from the registers to the output.
  std::vector<std::int64_t> term_offsets_;
};

std::string refusal(const Problem& problem, const hal::Capabilities& /*device*/) {
  return problem.has_narrow_groups() ? ""
                                     : "it needs several groups, of 2 to 32 channels or filters";
}

std::vector<plan::Estimate> configurations(const Problem& original,
                                           const hal::Capabilities& device) {
  constexpr std::int64_t kMaxTilePixels = 4096;
  const Problem problem = flattened(original);
  const std::int64_t all_bundles = ceil_div(problem.groups, bundle_of(problem));
  std::vector<plan::Estimate> estimates;
  for (const TileGrid& grid : tile_grids(problem, kMaxTilePixels, 256)) {
    for (std::int64_t bundles = 1;; bundles = std::min(4 * bundles, all_bundles)) {
      const GroupKernel kernel(problem, grid, bundles, simd_kernels(device.simd));
      estimates.push_back({{{{"height", grid.height}, {"width", grid.width}, {"bundles", bundles}}},
                           plan::predict_seconds(kernel.workload(device.machine), device.machine)});
      if (bundles == all_bundles) break;
    }
  }
  return estimates;
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device) {
  const auto kernel = std::make_shared<GroupKernel>(
      flattened(problem), TileGrid{configuration["height"], configuration["width"]},
      configuration["bundles"], simd_kernels(device.simd));
  plan::Recipe recipe = kernel->panels().recipe(problem);
  recipe.run = {plan::make_step(kernel, {kInput, plan::kPacked, kBias, kResidual, kOutput},
                                kernel->workload(device.machine), device)};
  return recipe;
}

}  // namespace

Algorithm cpu_grouped() {
  return {"grouped", hal::Code::native, refusal, configurations, recipe};
}

}  // namespace sporkle::conv
