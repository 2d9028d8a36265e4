// One filter per channel. There is no matrix product here, so in NHWC a line is 16 channels of one
// pixel. In NCHW it is the narrowest case of `grouped`, or runs in place as depthwise_planes.hpp
// does.
#include <algorithm>
#include <iterator>
#include <memory>
#include <optional>
#include <vector>

#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/applicability.hpp"
#include "ops/conv/cpu/depthwise_planes.hpp"
#include "ops/conv/cpu/epilogue.hpp"
#include "ops/conv/cpu/pack.hpp"
#include "ops/conv/cpu/patch.hpp"
#include "ops/gemm/summation.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {
namespace {

// A workgroup takes one tile of one panel's channels.
class Kernel final : public hal::NativeKernel {
 public:
  Kernel(const Problem& problem, const TileGrid& grid, const SimdKernels& simd)
      : problem_(problem),
        grid_(grid),
        simd_(simd),
        patch_(problem, grid, kLine, Layout::nhwc),
        tap_offsets_(patch_.term_offsets(1)),
        max_lines_(grid.height * grid.width) {}

  [[nodiscard]] Panels panels() const { return {1, problem_.groups, problem_.taps(), kLine}; }

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const {
    constexpr double kWorkgroupStart = 300;  // Cycles.
    const auto loaded = static_cast<double>(patch_.elements_per_channel() * kLine);
    const auto sums = static_cast<double>(max_lines_ * kLine);
    const double cycles =
        (sums * static_cast<double>(problem_.taps() + 2) / static_cast<double>(simd_.lanes)) +
        (loaded * 0.25) + kWorkgroupStart;
    return {.groups = grid_.count(problem_) * ceil_div(problem_.groups, kLine),
            .operations = cycles * machine.lanes,
            .bytes = (loaded + (2 * sums)) * sizeof(float),
            .footprint = problem_.image_bytes()};
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return (static_cast<std::size_t>(patch_.floats() + (2 * max_lines_ * kLine)) * sizeof(float)) +
           (static_cast<std::size_t>(max_lines_) * sizeof(std::int64_t));
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    // Consecutive workgroups read neighbouring memory.
    const std::int64_t panel_count = ceil_div(problem_.groups, kLine);
    const std::int64_t panel = workgroup % panel_count;
    const Tile tile = grid_.at(problem_, workgroup / panel_count);
    const std::int64_t first_channel = panel * kLine;
    const std::int64_t channels = std::min(kLine, problem_.groups - first_channel);
    const std::int64_t lines = tile.height * tile.width;

    auto* const patch = reinterpret_cast<float*>(scratch);
    float* const sums = patch + patch_.floats();
    float* const spare = sums + (max_lines_ * kLine);
    auto* const line_offsets = reinterpret_cast<std::int64_t*>(spare + (max_lines_ * kLine));
    for (std::int64_t y = 0, *next = line_offsets; y < tile.height; ++y) {
      for (std::int64_t x = 0; x < tile.width; ++x) *next++ = patch_.pixel_offset(y, x);
    }

    patch_.clear_padding(tile, patch);
    patch_.load(simd_, tile, first_channel, channels, buffers[kInput], patch);
    const float* const bias =
        static_cast<const float*>(buffers[kWeights]) + (panel * panels().floats_each());
    simd_.multiply_lines({patch, line_offsets, lines, tap_offsets_.data(), problem_.taps(),
                          bias + kLine, bias, sums});
    const ImageAxes strides{0, 1, tile.width * kLine, kLine};
    finish(simd_, problem_, tile,
           {sums, Layout::nhwc, strides, lines * kLine, first_channel, channels}, buffers, spare);
  }

 private:
  Problem problem_;
  TileGrid grid_;
  const SimdKernels& simd_;
  Patch patch_;
  std::vector<std::int64_t> tap_offsets_;
  std::int64_t max_lines_;
};

// In float32, a workgroup can instead take whole rows, with no copy in or out.
class RowKernel final : public hal::NativeKernel {
 public:
  RowKernel(const Problem& problem, std::int64_t rows, const SimdKernels& simd)
      : problem_(problem), rows_(rows), simd_(simd), clamp_(clamp_in_registers(problem)) {}

  static bool applies(const Problem& problem) {
    return problem.dtype == DType::float32 && problem.taps() <= linalg::kTermsAfterBias;
  }

  [[nodiscard]] Panels panels() const {
    return {.sets = 1,
            .filters = problem_.groups,
            .terms = problem_.taps(),
            .width = kLine,
            .skips_padding = problem_.reads_padding()};
  }

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const {
    // In cycles.
    constexpr double kWorkgroupStart = 100;
    const bool shares = DepthwiseRow::shares_loads(problem_.x);
    const double per_pixel = shares ? 5 : 20;
    const double per_product = shares ? 0.6 : 1.25;

    const double pixels =
        as_double(rows_ * round_up(problem_.x.output, shares ? DepthwiseRow::kRunPixels : 1));
    const double products =
        as_double(ceil_div(problem_.groups, simd_.lanes) * (problem_.taps() + 2));
    const double cycles = (pixels * (per_pixel + (products * per_product))) + kWorkgroupStart;
    const std::int64_t groups = ceil_div(problem_.batch * problem_.y.output, rows_);
    return {.groups = groups,
            .operations = cycles * machine.lanes,
            .bytes = problem_.image_bytes() / static_cast<double>(groups),
            .footprint = problem_.image_bytes()};
  }

  // A row and its spare, unless the epilogue is plain.
  [[nodiscard]] std::size_t scratch_bytes() const override {
    return problem_.has_plain_epilogue()
               ? 0
               : 2 * static_cast<std::size_t>(row_floats()) * sizeof(float);
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    const Problem& p = problem_;
    const Places in = p.places(kInput);
    const bool is_direct = p.has_plain_epilogue();
    const std::int64_t end = std::min((workgroup + 1) * rows_, p.batch * p.y.output);
    for (std::int64_t row = workgroup * rows_; row < end; ++row) {
      const Tile tile{row / p.y.output, row % p.y.output, 0, 1, p.x.output};
      const auto [first, count] = p.y.taps_inside(tile.y);
      const std::int64_t source =
          count > 0 ? in.at(tile.image, 0, p.y.source(tile.y, first), 0) : 0;
      const std::int64_t place = row * row_floats();
      float* const output = is_direct ? static_cast<float*>(buffers[kOutput]) + place
                                      : reinterpret_cast<float*>(scratch);
      simd_.convolve_row({.input = static_cast<const float*>(buffers[kInput]) + source,
                          .rows = count,
                          .row_step = count > 1 ? p.y.dilation * in.strides.height : 0,
                          .first_tap = first * p.x.kernel,
                          .x = p.x,
                          .channels = p.groups,
                          .input_pitch = in.strides.width,
                          .weights = static_cast<const float*>(buffers[kWeights]),
                          .panel_floats = static_cast<std::size_t>(panels().floats_each()),
                          .residual = is_direct && p.has_residual
                                          ? static_cast<const float*>(buffers[kResidual]) + place
                                          : nullptr,
                          .output = output,
                          .clamp = is_direct ? clamp_.value_or(Clamp()) : Clamp()});
      if (!is_direct) {
        finish(simd_, p, tile,
               {output, Layout::nhwc, {0, 1, row_floats(), p.groups}, row_floats(), 0, p.groups},
               buffers, output + row_floats());
      } else if (!clamp_) {
        simd_.activate(output, nullptr, row_floats(), p.activation);
      }
    }
  }

 private:
  [[nodiscard]] std::int64_t row_floats() const { return problem_.x.output * problem_.groups; }

  Problem problem_;
  std::int64_t rows_;
  const SimdKernels& simd_;
  std::optional<Clamp> clamp_;
};

std::string refusal(const Problem& problem, const hal::Capabilities& /*device*/) {
  return depthwise_refusal(problem);
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  if (problem.input_layout == Layout::nchw) {
    std::vector<plan::Estimate> estimates = cpu_grouped().configurations(problem, device);
    std::ranges::move(in_place_plane_configurations(problem, device),
                      std::back_inserter(estimates));
    return estimates;
  }
  // The sums, the patch and the residual share L1.
  const auto floats = static_cast<std::int64_t>(device.machine.near_bytes / sizeof(float) / 3);
  std::vector<plan::Estimate> estimates;
  for (const TileGrid& grid : tile_grids(problem, floats / kLine)) {
    const Kernel kernel(problem, grid, simd_kernels(device.simd));
    estimates.push_back({{{{"height", grid.height}, {"width", grid.width}}},
                         plan::predict_seconds(kernel.workload(device.machine), device.machine)});
  }
  for (std::int64_t rows = 1; RowKernel::applies(problem) && rows <= 16; rows *= 4) {
    const RowKernel kernel(problem, rows, simd_kernels(device.simd));
    estimates.push_back({{{{"rows", rows}}},
                         plan::predict_seconds(kernel.workload(device.machine), device.machine)});
  }
  return estimates;
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& configuration,
                    const hal::Capabilities& device, plan::Sizes sizes) {
  const bool is_in_place = configuration.value_or("rows", 0) > 0;
  if (problem.input_layout == Layout::nchw) {
    if (is_in_place && problem.tail.function) {  // Planes in place have no room for it.
      const std::vector<plan::Estimate> others = cpu_grouped().configurations(problem, device);
      return cpu_grouped().recipe(
          problem, std::ranges::min(others, {}, &plan::Estimate::seconds).configuration, device,
          sizes);
    }
    return is_in_place ? in_place_plane_recipe(problem, configuration, device)
                       : cpu_grouped().recipe(problem, configuration, device, sizes);
  }
  const auto recipe_of = [&](const auto& kernel) {
    plan::Recipe recipe = kernel->panels().recipe(problem);
    recipe.run = {plan::make_step(kernel, {kInput, plan::kPacked, kBias, kResidual, kOutput},
                                  kernel->workload(device.machine), device)};
    return recipe;
  };
  const SimdKernels& simd = simd_kernels(device.simd);
  if (is_in_place)
    return recipe_of(std::make_shared<RowKernel>(problem, configuration["rows"], simd));
  return recipe_of(std::make_shared<Kernel>(
      problem, TileGrid{configuration["height"], configuration["width"]}.evened(problem), simd));
}

}  // namespace

Algorithm cpu_depthwise() {
  return {"depthwise", hal::Code::native, refusal, configurations, recipe};
}

}  // namespace sporkle::conv
