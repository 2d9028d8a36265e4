// The product in float64, on the convolution's microkernel for that. A workgroup takes a run of
// rows and a few columns, which it copies a block of terms at a time. It reads the rows in place.
#include <algorithm>
#include <memory>

#include "ops/conv/cpu/tile.hpp"
#include "ops/gemm/cpu/activated.hpp"
#include "ops/gemm/summation.hpp"
#include "ops/matmul/algorithms.hpp"
#include "ops/matmul/as_convolution.hpp"
#include "ops/matmul/cpu/block.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::matmul {
namespace {

class Float64Kernel final : public hal::NativeKernel {
 public:
  Float64Kernel(const Problem& problem, const conv::SimdKernels& simd)
      : problem_(problem),
        simd_(simd),
        grid_{conv::even_part(problem.m, kMostRows), kColumns},
        slope_(as_convolution(problem).float64_slope()) {}

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const {
    constexpr double kWorkgroupStart = 500;  // Cycles.
    const double copied = as_double(kColumns * problem_.k);
    const double cycles =
        (copied * (1 + (as_double(grid_.rows) / as_double(simd_.lanes)))) + kWorkgroupStart;
    return {.groups = grid_.count(problem_),
            .operations = cycles * machine.lanes,
            .bytes = (copied + as_double(grid_.rows * (problem_.k + kColumns))) * sizeof(double),
            .footprint = problem_.bytes()};
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return static_cast<std::size_t>((linalg::kBlockTerms + (2 * grid_.rows)) * kColumns) *
           sizeof(double);
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    const Problem& p = problem_;
    const Block block = grid_.at(p, workgroup);
    auto* const totals = reinterpret_cast<double*>(scratch);
    double* const carries = totals + (block.rows.count * kColumns);
    double* const panel = carries + (block.rows.count * kColumns);
    std::fill(totals, panel + (std::min(linalg::kBlockTerms, p.k) * kColumns), 0.0);
    for (std::int64_t term = 0; term < p.k; term += linalg::kBlockTerms) {
      const Range terms{term, std::min(linalg::kBlockTerms, p.k - term)};
      const auto* const b =
          static_cast<const double*>(Submatrix::of_b(p, buffers, block, terms).first);
      for (std::int64_t t = 0; t < terms.count; ++t) {
        for (std::int64_t i = 0; i < block.columns.count; ++i)
          panel[(t * kColumns) + i] = b[(t * p.b.row()) + (i * p.b.column())];
      }
      simd_.multiply_float64(
          {.windows = panel,
           .pixels = block.columns.count,
           .terms = terms.count,
           .weights = static_cast<const double*>(Submatrix::of_a(p, buffers, block, terms).first),
           .filters = block.rows.count,
           .filter_stride = p.a.row(),
           .term_stride = p.a.column(),
           .totals = totals,
           .carries = carries});
    }
    store(buffers, block, totals);
  }

 private:
  static constexpr std::int64_t kColumns = conv::Float64Product::kPixels;
  static constexpr std::int64_t kMostRows = 192;

  void store(const Buffers& buffers, const Block& block, const double* totals) const {
    const Problem& p = problem_;
    const Strides out = p.output();
    double* const matrix = static_cast<double*>(buffers[kOutput]) + p.start(out, block.product);
    for (std::int64_t row = 0; row < block.rows.count; ++row) {
      for (std::int64_t i = 0; i < block.columns.count; ++i) {
        const std::int64_t column = block.columns.first + i;
        const double bias = p.bias_dtype ? static_cast<const double*>(buffers[kBias])[column] : 0;
        matrix[((block.rows.first + row) * out.leading) + column] = linalg::activated(
            (totals[(row * kColumns) + i] * p.scale) + bias, p.activation.kind, slope_);
      }
    }
  }

  Problem problem_;
  const conv::SimdKernels& simd_;
  BlockGrid grid_;
  double slope_;
};

std::vector<plan::Estimate> float64_configurations(const Problem& problem,
                                                   const hal::Capabilities& device) {
  const Float64Kernel kernel(problem, conv::simd_kernels(device.simd));
  return {{{}, plan::predict_seconds(kernel.workload(device.machine), device.machine)}};
}

plan::Recipe float64_recipe(const Problem& problem, const plan::Configuration& /*configuration*/,
                            const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const auto kernel = std::make_shared<Float64Kernel>(problem, conv::simd_kernels(device.simd));
  return {.run = {plan::make_step(kernel, {kA, kB, kBias, plan::kAbsent, kOutput},
                                  kernel->workload(device.machine), device)}};
}

}  // namespace

Algorithm cpu_float64() {
  return {"tiled", hal::Code::native, plan::always_applies, float64_configurations, float64_recipe};
}

}  // namespace sporkle::matmul
