#include "ops/conv/cpu/depthwise_planes.hpp"

#include <algorithm>
#include <memory>
#include <optional>

#include "core/math.hpp"
#include "ops/conv/cpu/epilogue.hpp"
#include "ops/conv/cpu/pack.hpp"
#include "ops/conv/cpu/tile.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {
namespace {

// A workgroup takes a run of bands, each of some output rows of one plane.
class BandKernel final : public hal::NativeKernel {
 public:
  BandKernel(const Problem& problem, std::int64_t rows, std::int64_t bands, const SimdKernels& simd)
      : problem_(problem),
        rows_(rows),
        bands_(bands),
        bands_per_plane_(ceil_div(problem.y.output, rows)),
        all_bands_(problem.batch * problem.groups * bands_per_plane_),
        margin_(std::max(problem.x.pad, DepthwiseBand::overrun(problem.x))),
        simd_(simd),
        clamp_(clamp_in_registers(problem)) {}

  static bool applies(const Problem& p, const SimdKernels& simd) {
    return p.input_layout == Layout::nchw && p.output_layout == Layout::nchw &&
           p.dtype == DType::float32 && DepthwiseBand::suits(p.y, p.x, simd.lanes);
  }

  [[nodiscard]] Panels panels() const {
    return {.sets = problem_.groups,
            .filters = 1,
            .terms = problem_.taps(),
            .width = 1,
            .skips_padding = problem_.reads_padding()};
  }

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const {
    constexpr double kWorkgroupStart = 100;  // Cycles, as are the next four.
    constexpr double kBandStart = 60;
    constexpr double kStripStart = 20;
    constexpr double kPerVector = 3;
    constexpr double kPerProduct = 0.55;
    const Axis& x = problem_.x;
    const double per_row =
        kPerVector + (kPerProduct * as_double(x.kernel * round_up(x.kernel, x.stride)));
    const double per_strip =
        kStripStart + (as_double(rows_ + ((x.kernel - 1) / x.stride)) * per_row);
    const bool fits = scratch_bytes() <= machine.near_bytes;
    const double per_band =
        kBandStart + (as_double(ceil_div(x.output, simd_.lanes)) * per_strip * (fits ? 1 : 1.2));
    const std::int64_t groups = ceil_div(all_bands_, bands_);
    return {.groups = groups,
            .operations = (kWorkgroupStart + (as_double(bands_) * per_band)) * machine.lanes,
            .bytes = problem_.image_bytes() / as_double(groups),
            .footprint = problem_.image_bytes()};
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    const std::int64_t input_rows = ((rows_ - 1) * problem_.y.stride) + problem_.y.kernel;
    return static_cast<std::size_t>((input_rows * problem_.x.input) + (2 * margin_)) *
           sizeof(float);
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    const std::int64_t first = workgroup * bands_;
    std::int64_t plane = first / bands_per_plane_;
    std::int64_t channel = plane % problem_.groups;
    std::int64_t row = first % bands_per_plane_ * rows_;
    for (std::int64_t band = first; band < std::min(first + bands_, all_bands_); ++band) {
      convolve(buffers, plane, channel, row, reinterpret_cast<float*>(scratch));
      row += rows_;
      if (row < problem_.y.output) continue;
      row = 0;
      ++plane;
      if (++channel == problem_.groups) channel = 0;
    }
  }

 private:
  void convolve(const Buffers& buffers, std::int64_t plane, std::int64_t channel, std::int64_t row,
                float* scratch) const {
    const Problem& p = problem_;
    const std::int64_t rows = std::min(rows_, p.y.output - row);
    const auto in_image = [&](std::int64_t y) { return std::clamp<std::int64_t>(y, 0, p.y.input); };
    const std::int64_t top = in_image(p.y.source(row, 0));
    const std::int64_t input_rows = in_image(p.y.source(row + rows - 1, p.y.kernel)) - top;
    const std::int64_t start = ((plane * p.y.input) + top) * p.x.input;
    const std::int64_t floats = input_rows * p.x.input;
    const float* input = static_cast<const float*>(buffers[kInput]) + start;
    // At the tensor's two ends, a copy gives the loads room to overrun.
    if (start < margin_ || start + floats + margin_ > p.batch * p.groups * p.y.input * p.x.input) {
      std::copy_n(input, floats, scratch + margin_);
      input = scratch + margin_;
    }
    const std::int64_t place = ((plane * p.y.output) + row) * p.x.output;
    float* const output = static_cast<float*>(buffers[kOutput]) + place;
    simd_.convolve_band(
        {.input = input,
         .input_rows = input_rows,
         .padding_rows = top - p.y.source(row, 0),
         .rows = rows,
         .x = p.x,
         .weights =
             static_cast<const float*>(buffers[kWeights]) + (channel * panels().floats_each()),
         .residual =
             p.has_residual ? static_cast<const float*>(buffers[kResidual]) + place : nullptr,
         .output = output,
         .clamp = clamp_.value_or(Clamp())});
    if (!clamp_) simd_.activate(output, nullptr, rows * p.x.output, p.activation);
  }

  Problem problem_;
  std::int64_t rows_;
  std::int64_t bands_;
  std::int64_t bands_per_plane_;
  std::int64_t all_bands_;
  std::int64_t margin_;
  const SimdKernels& simd_;
  std::optional<Clamp> clamp_;
};

}  // namespace

std::vector<plan::Estimate> in_place_plane_configurations(const Problem& problem,
                                                          const hal::Capabilities& device) {
  const SimdKernels& simd = simd_kernels(device.simd);
  std::vector<plan::Estimate> estimates;
  if (!BandKernel::applies(problem, simd)) return estimates;
  for (std::int64_t most = 8; most <= 64; most *= 2) {
    const std::int64_t rows = even_part(problem.y.output, most);
    for (std::int64_t bands = 1; bands <= 64; bands *= 4) {
      const BandKernel kernel(problem, rows, bands, simd);
      if (kernel.scratch_bytes() > device.machine.private_bytes) break;
      estimates.push_back({{{{"rows", rows}, {"bands", bands}}},
                           plan::predict_seconds(kernel.workload(device.machine), device.machine)});
    }
    if (rows == problem.y.output) break;
  }
  return estimates;
}

plan::Recipe in_place_plane_recipe(const Problem& problem, const plan::Configuration& configuration,
                                   const hal::Capabilities& device) {
  const auto kernel = std::make_shared<BandKernel>(
      problem, nearest_even_part(problem.y.output, configuration["rows"]), configuration["bands"],
      simd_kernels(device.simd));
  plan::Recipe recipe = kernel->panels().recipe(problem);
  recipe.run = {plan::make_step(kernel, {kInput, plan::kPacked, kBias, kResidual, kOutput},
                                kernel->workload(device.machine), device)};
  return recipe;
}

}  // namespace sporkle::conv
