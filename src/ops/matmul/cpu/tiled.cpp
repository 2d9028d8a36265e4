// The product on the convolution's microkernel. A workgroup takes some rows and one panel of
// columns. It copies the panel into L1 a chunk of terms at a time, and passes the rows over it.
#include <algorithm>
#include <memory>

#include "ops/conv/cpu/panel.hpp"
#include "ops/conv/cpu/totals.hpp"
#include "ops/matmul/algorithms.hpp"
#include "ops/matmul/cpu/block.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::matmul {
namespace {

class TiledKernel final : public hal::NativeKernel {
 public:
  TiledKernel(const Problem& problem, std::int64_t rows, std::int64_t vectors,
              const conv::SimdKernels& simd)
      : problem_(problem),
        simd_(simd),
        grid_{conv::nearest_even_part(problem.m, rows), vectors * simd.lanes},
        chunk_(conv::even_part(problem.k, kMostTerms)),
        chunks_(ceil_div(problem.k, chunk_)),
        sum_floats_(round_up(grid_.rows * grid_.columns, conv::kLine)),
        panel_floats_(round_up((1 + chunk_) * grid_.columns, conv::kLine)),
        row_floats_(copies_rows() ? round_up(grid_.rows * chunk_, conv::kLine) : 0) {}

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const {
    constexpr double kWorkgroupStart = 400;  // Cycles, as are the rest.
    constexpr double kPerOutput = 0.4;
    const double per_copied = problem_.b.is_transposed ? 0.6 : 0.25;
    const std::int64_t vectors = grid_.columns / simd_.lanes;
    const double panel = as_double(problem_.k * grid_.columns);
    const double rows = as_double(problem_.k * grid_.rows);
    const double cycles =
        (conv::multiply_cycles(simd_, vectors, grid_.rows, chunk_) * as_double(chunks_)) +
        ((panel + (copies_rows() ? rows : 0)) * per_copied) +
        (as_double(sum_floats_) * kPerOutput) + kWorkgroupStart;
    return {.groups = grid_.count(problem_),
            .operations = cycles * machine.lanes,
            .bytes = (panel + (rows / as_double(ceil_div(problem_.n, grid_.columns))) +
                      as_double(2 * sum_floats_)) *
                     sizeof(float),
            .footprint = problem_.bytes()};
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return (static_cast<std::size_t>(sum_floats_ + panel_floats_ + row_floats_) * sizeof(float)) +
           (static_cast<std::size_t>(grid_.rows + chunk_) * sizeof(std::int64_t)) +
           conv::Totals::bytes_for(sum_floats_, chunks_);
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    const Block block = grid_.at(problem_, workgroup);
    const std::int64_t width = grid_.columns;
    auto* const sums = reinterpret_cast<float*>(scratch);
    float* const zeros = sums + sum_floats_;  // The panel's first row, which stands for a bias.
    float* const panel = zeros + width;
    float* const spare_rows = zeros + panel_floats_;
    auto* const row_offsets = reinterpret_cast<std::int64_t*>(spare_rows + row_floats_);
    std::int64_t* const term_offsets = row_offsets + grid_.rows;
    const conv::Totals totals{sums, reinterpret_cast<double*>(term_offsets + chunk_),
                              block.rows.count * width};

    std::fill_n(zeros, block.columns.count < width ? panel_floats_ : width, 0.0F);
    const std::int64_t pitch = copies_rows() ? chunk_ : problem_.a.leading;
    for (std::int64_t row = 0; row < block.rows.count; ++row) row_offsets[row] = row * pitch;
    for (std::int64_t term = 0; term < chunk_; ++term) term_offsets[term] = term;

    for (std::int64_t chunk = 0; chunk < chunks_; ++chunk) {
      const Range terms{chunk * chunk_, std::min(chunk_, problem_.k - (chunk * chunk_))};
      totals.before_block(chunk, chunk + 1 == chunks_);
      Submatrix::of_b(problem_, buffers, block, terms).copy(simd_, panel, width);
      const Submatrix a = Submatrix::of_a(problem_, buffers, block, terms);
      simd_.multiply_panel({.patch = a.as_rows(simd_, spare_rows, chunk_).first,
                            .pixel_offsets = row_offsets,
                            .pixels = block.rows.count,
                            .term_offsets = term_offsets,
                            .terms = terms.count,
                            .weights = panel,
                            .next_weights = panel,
                            .bias = chunk == 0 ? zeros : nullptr,
                            .sums = sums,
                            .vectors = static_cast<int>(width / simd_.lanes)});
    }
    finish(simd_, problem_, buffers, block, sums, width, panel);
  }

 private:
  static constexpr std::int64_t kMostTerms = 128;

  [[nodiscard]] bool copies_rows() const {
    return problem_.dtype != DType::float32 || problem_.a.is_transposed;
  }

  Problem problem_;
  const conv::SimdKernels& simd_;
  BlockGrid grid_;
  std::int64_t chunk_;  // In terms.
  std::int64_t chunks_;
  std::int64_t sum_floats_;
  std::int64_t panel_floats_;
  std::int64_t row_floats_;
};

std::vector<plan::Estimate> tiled_configurations(const Problem& problem,
                                                 const hal::Capabilities& device) {
  constexpr std::int64_t kMostRows = 384;
  const conv::SimdKernels& simd = conv::simd_kernels(device.simd);
  std::vector<plan::Estimate> estimates;
  for (std::int64_t vectors = 1; vectors <= simd.max_vectors; ++vectors) {
    for (std::int64_t most = 24, rows = 0; most <= kMostRows && rows < problem.m; most *= 2) {
      rows = conv::even_part(problem.m, most);
      const TiledKernel kernel(problem, rows, vectors, simd);
      estimates.push_back({{{{"rows", rows}, {"vectors", vectors}}},
                           plan::predict_seconds(kernel.workload(device.machine), device.machine)});
    }
  }
  return estimates;
}

plan::Recipe tiled_recipe(const Problem& problem, const plan::Configuration& c,
                          const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const auto kernel = std::make_shared<TiledKernel>(problem, c["rows"], c["vectors"],
                                                    conv::simd_kernels(device.simd));
  return {.run = {plan::make_step(kernel, {kA, kB, kBias, plan::kAbsent, kOutput},
                                  kernel->workload(device.machine), device)}};
}

}  // namespace

Algorithm cpu_tiled() {
  return {"tiled", hal::Code::native, plan::always_applies, tiled_configurations, tiled_recipe};
}

}  // namespace sporkle::matmul
