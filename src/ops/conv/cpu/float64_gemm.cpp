// Any convolution in float64, as a matrix product. A workgroup takes a few pixels and a run of one
// group's filters. It gathers the pixels' windows a block of terms at a time, and reads the weights
// in place.
#include <algorithm>
#include <array>
#include <memory>

#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/cpu/simd.hpp"
#include "ops/conv/cpu/tile.hpp"
#include "ops/gemm/cpu/activated.hpp"
#include "ops/gemm/summation.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {
namespace {

constexpr std::int64_t kPixels = Float64Product::kPixels;
constexpr std::int64_t kMostFilters = 192;

class Kernel final : public hal::NativeKernel {
 public:
  Kernel(const Problem& problem, const SimdKernels& simd)
      : problem_(problem),
        simd_(simd),
        in_(problem.input().strides(problem.input_layout)),
        out_(problem.output().strides(problem.output_layout)),
        run_(even_part(problem.filters, kMostFilters)),
        slope_(problem.float64_slope()) {}

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const {
    constexpr double kWorkgroupStart = 500;  // Cycles, as are the next two.
    constexpr double kPerGathered = 1.5;
    constexpr double kPerOutput = 4;
    const double gathered = as_double(kPixels * problem_.terms());
    const double outputs = as_double(kPixels * run_);
    const double cycles = (gathered * (kPerGathered + (as_double(run_) / as_double(simd_.lanes)))) +
                          (outputs * kPerOutput) + kWorkgroupStart;
    return {.groups = problem_.groups * ceil_div(problem_.filters, run_) *
                      ceil_div(problem_.pixels(), kPixels),
            .operations = cycles * machine.lanes,
            .bytes = (gathered + outputs + as_double(run_ * problem_.terms())) * sizeof(double),
            .footprint = problem_.image_bytes()};
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return static_cast<std::size_t>((linalg::kBlockTerms + (2 * run_)) * kPixels) * sizeof(double);
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    const Problem& p = problem_;
    const std::int64_t tiles = ceil_div(p.pixels(), kPixels);
    const std::int64_t runs = ceil_div(p.filters, run_);
    const Pixels pixels = pixels_from(workgroup % tiles * kPixels);
    const std::int64_t group = workgroup / tiles / runs;
    const std::int64_t within = workgroup / tiles % runs * run_;
    const std::int64_t first_filter = (group * p.filters) + within;
    const std::int64_t filters = std::min(run_, p.filters - within);

    auto* const totals = reinterpret_cast<double*>(scratch);
    double* const carries = totals + (filters * kPixels);
    double* const windows = carries + (filters * kPixels);
    const std::int64_t cleared = pixels.count < kPixels ? linalg::kBlockTerms * kPixels : 0;
    std::fill(totals, windows + cleared, 0.0);
    const double* const input =
        static_cast<const double*>(buffers[kInput]) + (group * p.channels * in_.channels);
    for (std::int64_t term = 0; term < p.terms(); term += linalg::kBlockTerms) {
      const std::int64_t terms = std::min(linalg::kBlockTerms, p.terms() - term);
      gather(pixels, input, term, terms, windows);
      simd_.multiply_float64({.windows = windows,
                              .pixels = pixels.count,
                              .terms = terms,
                              .weights = static_cast<const double*>(buffers[kWeights]) +
                                         p.weight_index(first_filter, term),
                              .filters = filters,
                              .filter_stride = p.weight_index(1, 0),
                              .term_stride = p.weight_index(0, 1),
                              .totals = totals,
                              .carries = carries});
    }
    for (std::int64_t filter = 0; filter < filters; ++filter)
      finish(pixels, first_filter + filter, totals + (filter * kPixels), buffers);
  }

 private:
  struct Pixel {
    std::int64_t y;  // Of its first tap, as are the next two.
    std::int64_t x;
    std::int64_t source;
    std::int64_t place;  // In the first filter's output.
  };
  struct Pixels {
    std::array<Pixel, kPixels> all;
    std::int64_t count;
    bool read_padding;

    [[nodiscard]] const Pixel* begin() const { return all.data(); }
    [[nodiscard]] const Pixel* end() const { return all.data() + count; }
  };

  [[nodiscard]] Pixels pixels_from(std::int64_t first) const {
    const Problem& p = problem_;
    Pixels pixels{{}, std::min(kPixels, p.pixels() - first), false};
    std::int64_t image = first / p.x.output / p.y.output;
    std::int64_t row = first / p.x.output % p.y.output;
    std::int64_t column = first % p.x.output;
    for (Pixel& pixel : std::span(pixels.all.data(), pixels.count)) {
      const std::int64_t y = p.y.source(row, 0);
      const std::int64_t x = p.x.source(column, 0);
      pixel = {y, x, (image * in_.batch) + (y * in_.height) + (x * in_.width),
               (image * out_.batch) + (row * out_.height) + (column * out_.width)};
      pixels.read_padding |= p.y.reads_padding(row, 1) || p.x.reads_padding(column, 1);
      if (++column < p.x.output) continue;
      column = 0;
      if (++row < p.y.output) continue;
      row = 0;
      ++image;
    }
    return pixels;
  }

  // Into [term][pixel]. `input` is the group's first channel.
  void gather(const Pixels& pixels, const double* input, std::int64_t first, std::int64_t terms,
              double* windows) const {
    const Problem& p = problem_;
    std::int64_t channel = first / p.taps();
    std::int64_t r = first / p.x.kernel % p.y.kernel;
    std::int64_t s = first % p.x.kernel;
    for (std::int64_t term = 0; term < terms; ++term) {
      const std::int64_t down = r * p.y.dilation;
      const std::int64_t across = s * p.x.dilation;
      const std::int64_t tap =
          (channel * in_.channels) + (down * in_.height) + (across * in_.width);
      for (std::int64_t next = term * kPixels; const Pixel& pixel : pixels) {
        const bool is_inside = !pixels.read_padding ||
                               (p.y.contains(pixel.y + down) && p.x.contains(pixel.x + across));
        windows[next++] = is_inside ? input[pixel.source + tap] : 0;
      }
      if (++s < p.x.kernel) continue;
      s = 0;
      if (++r < p.y.kernel) continue;
      r = 0;
      ++channel;
    }
  }

  void finish(const Pixels& pixels, std::int64_t filter, const double* sums,
              const Buffers& buffers) const {
    const double bias =
        problem_.bias_dtype ? static_cast<const double*>(buffers[kBias])[filter] : 0;
    for (const Pixel& pixel : pixels) {
      const std::int64_t place = pixel.place + (filter * out_.channels);
      double sum = *sums++ + bias;
      if (problem_.has_residual) sum += static_cast<const double*>(buffers[kResidual])[place];
      static_cast<double*>(buffers[kOutput])[place] =
          linalg::activated(sum, problem_.activation.kind, slope_);
    }
  }

  Problem problem_;
  const SimdKernels& simd_;
  ImageAxes in_;
  ImageAxes out_;
  std::int64_t run_;  // In filters.
  double slope_;
};

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  const Kernel kernel(problem, simd_kernels(device.simd));
  return {{{}, plan::predict_seconds(kernel.workload(device.machine), device.machine)}};
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& /*configuration*/,
                    const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const auto kernel = std::make_shared<Kernel>(problem, simd_kernels(device.simd));
  return {.run = {plan::make_step(kernel, {kInput, kWeights, kBias, kResidual, kOutput},
                                  kernel->workload(device.machine), device)}};
}

}  // namespace

Algorithm cpu_float64_gemm() {
  return {"implicit-gemm", hal::Code::native, plan::always_applies, configurations, recipe};
}

}  // namespace sporkle::conv
