// A convolution of codes on the CPU, as a matrix product. A workgroup gathers a few pixels' whole
// windows, and multiplies them by a run of panels.
#include <algorithm>
#include <cstring>
#include <memory>

#include "core/host_memory.hpp"
#include "ops/conv/cpu/panel.hpp"
#include "ops/conv/integer/integer.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {
namespace {

using linalg::Requantisation;

/// The packed weights. A panel is the rows of its filters' factors, and then [pair of terms]
/// [filter][2]. Past the last filter it is zero.
struct CodePanels {
  CodePanels(const Problem& problem, const SimdKernels& simd)
      : width(simd.max_vectors * simd.lanes),
        count(ceil_div(problem.filters, width)),
        factor_bytes(Requantisation::kRows * width * std::int64_t{sizeof(std::int32_t)}),
        bytes(factor_bytes + (width * problem.terms())) {}

  std::int64_t width;
  std::int64_t count;
  std::int64_t factor_bytes;
  std::int64_t bytes;  ///< Of each.
};

// One workgroup for each panel.
class CodePacker final : public hal::NativeKernel {
 public:
  CodePacker(const Problem& problem, const CodePanels& panels)
      : panels_(panels), filters_(problem.filters), pairs_(problem.terms() / 2) {}

  void run(const Buffers& buffers, std::int64_t panel, std::byte* /*scratch*/) const override {
    const std::int64_t first = panel * panels_.width;
    const std::int64_t used = std::min(panels_.width, filters_ - first);
    std::byte* const start = static_cast<std::byte*>(buffers[2]) + (panel * panels_.bytes);
    std::fill_n(start, panels_.bytes, std::byte{0});
    for (std::int64_t row = 0; row < Requantisation::kRows; ++row) {
      std::copy_n(static_cast<const std::int32_t*>(buffers[1]) + (row * filters_) + first, used,
                  reinterpret_cast<std::int32_t*>(start) + (row * panels_.width));
    }
    const auto* const from = static_cast<const std::int16_t*>(buffers[0]) + (first * pairs_);
    auto* const to = reinterpret_cast<std::int16_t*>(start + panels_.factor_bytes);
    for (std::int64_t pair = 0; pair < pairs_; ++pair) {
      for (std::int64_t i = 0; i < used; ++i)
        to[(pair * panels_.width) + i] = from[(i * pairs_) + pair];
    }
  }

 private:
  CodePanels panels_;
  std::int64_t filters_;
  std::int64_t pairs_;
};

class CodeKernel final : public hal::NativeKernel {
 public:
  CodeKernel(const Problem& problem, const SimdKernels& simd, std::int64_t pixels,
             std::int64_t panels)
      : problem_(problem),
        form_(engaged(problem.integers)),
        simd_(simd),
        panels_(problem, simd),
        tile_pixels_(even_part(problem.pixels(), pixels)),
        run_(even_part(panels_.count, panels)),
        // An odd count of cache lines spreads the windows over the cache's sets.
        pitch_((ceil_div(problem.terms(), 2 * kLine) | 1) * 2 * kLine) {}

  [[nodiscard]] const CodePanels& panels() const { return panels_; }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return static_cast<std::size_t>(tile_pixels_ * (pitch_ + (2 * panels_.width))) *
           sizeof(std::int16_t);
  }

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const {
    constexpr double kWorkgroupStart = 300;  // Cycles, as are the next three.
    constexpr double kPerTap = 12;
    constexpr double kPerGatheredVector = 1;
    constexpr double kPerFinishedVector = 8;
    const Problem& p = problem_;
    const double per_pixel =
        (as_double(p.taps()) * kPerTap) +
        (as_double(p.terms()) / as_double(2 * simd_.lanes) * kPerGatheredVector) +
        (as_double(run_ * simd_.max_vectors) * kPerFinishedVector);
    const double cycles =
        kWorkgroupStart + (as_double(tile_pixels_) * per_pixel) +
        (as_double(run_) * multiply_cycles(simd_, simd_.max_vectors, tile_pixels_, p.terms() / 2));
    const std::int64_t groups = tiles() * ceil_div(panels_.count, run_);
    const double floats = weights_fetched(as_double(run_ * panels_.bytes / 4),
                                          static_cast<double>(scratch_bytes()) / sizeof(float),
                                          tiles(), groups, machine);
    return {.groups = groups,
            .operations = cycles * machine.lanes,
            .bytes = (floats * sizeof(float)) +
                     as_double(tile_pixels_ * (p.channels + (2 * run_ * panels_.width))),
            .footprint = p.image_bytes()};
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    const std::int64_t first_pixel = workgroup % tiles() * tile_pixels_;
    const std::int64_t pixels = std::min(tile_pixels_, problem_.pixels() - first_pixel);
    auto* const windows = reinterpret_cast<std::int16_t*>(scratch);
    auto* const sums = reinterpret_cast<std::int32_t*>(windows + (tile_pixels_ * pitch_));
    for (std::int64_t i = 0; i < pixels; ++i)
      gather(static_cast<const std::uint8_t*>(buffers[kInput]), first_pixel + i,
             windows + (i * pitch_));

    CodeEpilogue epilogue{.form = form_, .sums = sums, .pixels = pixels, .pitch = problem_.filters};
    std::memcpy(&epilogue.levels, buffers[kOperandBinding], sizeof(epilogue.levels));
    const std::int64_t first = workgroup / tiles() * run_;
    for (std::int64_t panel = first; panel < std::min(first + run_, panels_.count); ++panel) {
      const auto* const packed =
          static_cast<const std::int8_t*>(buffers[kWeights]) + (panel * panels_.bytes);
      simd_.multiply_codes({.windows = windows,
                            .pitch = pitch_,
                            .pixels = pixels,
                            .weights = packed + panels_.factor_bytes,
                            .terms = problem_.terms(),
                            .sums = sums});
      const std::int64_t place = (first_pixel * problem_.filters) + (panel * panels_.width);
      epilogue.factors = reinterpret_cast<const std::int32_t*>(packed);
      epilogue.filters = std::min(panels_.width, problem_.filters - (panel * panels_.width));
      if (problem_.has_residual)
        epilogue.residual = static_cast<const std::uint8_t*>(buffers[kResidual]) + place;
      epilogue.output = static_cast<std::uint8_t*>(buffers[kOutput]) +
                        (static_cast<std::size_t>(place) * size_of(form_.output));
      simd_.requantise(epilogue);
    }
  }

 private:
  [[nodiscard]] std::int64_t tiles() const { return ceil_div(problem_.pixels(), tile_pixels_); }

  // The taps of a row that lie side by side in the input are one run.
  void gather(const std::uint8_t* input, std::int64_t pixel, std::int16_t* window) const {
    const Problem& p = problem_;
    const std::int64_t row = pixel / p.x.output % p.y.output;
    const std::int64_t column = pixel % p.x.output;
    const std::int64_t image = pixel / p.x.output / p.y.output;
    const Axis::Range down = p.y.taps_inside(row);
    const Axis::Range across = p.x.taps_inside(column);
    const bool is_signed = form_.input == DType::int8;
    if (down.count * across.count < p.taps())
      std::fill_n(window, p.terms(),
                  static_cast<std::int16_t>(form_.padding - (is_signed ? 0 : 128)));
    const std::int64_t run = p.x.dilation == 1 ? across.count : 1;
    for (std::int64_t r = down.first; r < down.first + down.count; ++r) {
      const std::int64_t line = ((image * p.y.input) + p.y.source(row, r)) * p.x.input;
      for (std::int64_t s = across.first; s < across.first + across.count; s += run) {
        simd_.widen_codes(input + ((line + p.x.source(column, s)) * p.channels), run * p.channels,
                          is_signed, window + (((r * p.x.kernel) + s) * p.channels));
      }
    }
  }

  Problem problem_;
  Requantisation form_;
  const SimdKernels& simd_;
  CodePanels panels_;
  std::int64_t tile_pixels_;
  std::int64_t run_;    // In panels.
  std::int64_t pitch_;  // From one window to the next.
};

std::vector<plan::Estimate> code_blockings(const Problem& problem,
                                           const hal::Capabilities& device) {
  const SimdKernels& simd = simd_kernels(device.simd);
  const std::int64_t all_panels = CodePanels(problem, simd).count;
  std::vector<plan::Estimate> estimates;
  for (const std::int64_t pixels : {6, 12, 24, 48, 96}) {
    for (std::int64_t panels = all_panels;; panels = ceil_div<std::int64_t>(panels, 2)) {
      const CodeKernel kernel(problem, simd, pixels, panels);
      if (kernel.scratch_bytes() > device.machine.private_bytes / 2 && pixels > 6) return estimates;
      estimates.push_back({{{{"pixels", pixels}, {"panels", panels}}},
                           plan::predict_seconds(kernel.workload(device.machine), device.machine)});
      if (panels == 1) break;
    }
    if (pixels >= problem.pixels()) break;
  }
  return estimates;
}

plan::Recipe code_recipe(const Problem& problem, const plan::Configuration& configuration,
                         const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const auto kernel = std::make_shared<CodeKernel>(
      problem, simd_kernels(device.simd), configuration["pixels"], configuration["panels"]);
  const CodePanels& panels = kernel->panels();
  return {
      .pack = {{std::make_shared<CodePacker>(problem, panels),
                {kWeights, kBias, plan::kPacked},
                panels.count}},
      .run = {plan::make_step(kernel, {kInput, plan::kPacked, plan::kAbsent, kResidual, kOutput},
                              kernel->workload(device.machine), device)},
      .packed_bytes = static_cast<std::size_t>(panels.count * panels.bytes),
      .packing = fmt::format("panels of {} pairs of codes", panels.width)};
}

}  // namespace

Algorithm cpu_integer_gemm() {
  return {"implicit-gemm", hal::Code::native, lacks_whole_words, code_blockings, code_recipe};
}

}  // namespace sporkle::conv
