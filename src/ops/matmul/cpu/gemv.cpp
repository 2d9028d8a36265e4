// A product with few rows, or a few very long sums: B streams past once, and is not packed.
//
// A workgroup takes a few rows, a run of columns and a split of the terms. It sums blocks of terms
// in float32, and totals them in float64. With several splits, a second launch adds their totals.
#include <algorithm>
#include <memory>

#include "ops/conv/cpu/tile.hpp"
#include "ops/matmul/algorithms.hpp"
#include "ops/matmul/cpu/block.hpp"
#include "ops/matmul/cpu/gemv_simd.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::matmul {
namespace {

constexpr plan::Slot kPartials = 5;  // The binding of plan::kScratch.

struct GemvShape {
  static constexpr std::int64_t kMostRows = 8;
  static constexpr std::int64_t kChain = 128;  // Of float32 additions.

  GemvShape(const Problem& given, std::int64_t columns, std::int64_t wanted_splits,
            const hal::Capabilities& device)
      : problem(given),
        simd(conv::simd_kernels(device.simd)),
        loops(gemv_kernels(device.simd)),
        grid{conv::even_part(given.m, kMostRows), std::min(columns, given.n)},
        block_terms(std::min(given.b.is_transposed ? kChain * simd.lanes : kChain, given.k)),
        split_terms(round_up(ceil_div(given.k, wanted_splits), block_terms)),
        splits(ceil_div(given.k, split_terms)),
        outputs(grid.rows * grid.columns) {}

  [[nodiscard]] std::size_t partial_bytes() const {
    if (splits == 1) return 0;
    return static_cast<std::size_t>(grid.count(problem) * splits * outputs) * sizeof(double);
  }

  [[nodiscard]] plan::Workload multiplying(const hal::Machine& machine) const {
    constexpr double kWorkgroupStart = 300;  // Cycles, as are the rest.
    constexpr double kPerVector = 1;
    constexpr double kPerTotal = 1;
    constexpr double kPerRowOfB = 4;  // Which begins a new stream of loads.
    const bool along_k = problem.b.is_transposed;
    const double blocks = as_double(split_terms / block_terms);
    const double vectors = as_double(along_k ? ceil_div(block_terms, simd.lanes) * grid.columns
                                             : block_terms * ceil_div(grid.columns, simd.lanes));
    const double per_row = (vectors * kPerVector) +
                           (as_double(grid.columns) * (along_k ? 8 : 1) * kPerTotal) +
                           (along_k ? 0 : as_double(block_terms) * kPerRowOfB);
    return {
        .groups = grid.count(problem) * splits,
        .operations = ((blocks * as_double(grid.rows) * per_row) + kWorkgroupStart) * machine.lanes,
        .bytes = as_double(split_terms * (grid.rows + grid.columns)) * sizeof(float),
        .footprint = problem.bytes()};
  }

  [[nodiscard]] plan::Workload adding(const hal::Machine& machine) const {
    return {.groups = grid.count(problem),
            .operations = as_double(splits * outputs * machine.lanes),
            .bytes = as_double(splits * outputs) * sizeof(double)};
  }

  Problem problem;
  const conv::SimdKernels& simd;
  const GemvKernels& loops;
  BlockGrid grid;
  std::int64_t block_terms;
  std::int64_t split_terms;
  std::int64_t splits;
  std::int64_t outputs;  // Of a whole block.
};

// Adds so many sets of totals, and finishes them. `scratch` has room for a block and a row.
void finish_totals(const GemvShape& s, const hal::NativeKernel::Buffers& buffers,
                   const Block& block, const double* totals, std::int64_t sets, float* scratch) {
  for (std::int64_t i = 0; i < s.outputs; ++i) {
    double total = 0;
    for (std::int64_t set = 0; set < sets; ++set) total += totals[(set * s.outputs) + i];
    scratch[i] = static_cast<float>(total);
  }
  finish(s.simd, s.problem, buffers, block, scratch, s.grid.columns, scratch + s.outputs);
}

class GemvKernel final : public hal::NativeKernel {
 public:
  explicit GemvKernel(const GemvShape& shape) : s_(shape) {}

  [[nodiscard]] std::size_t scratch_bytes() const override {
    const std::int64_t copied =
        s_.grid.rows + (s_.problem.b_dtype == DType::float32 ? 0 : s_.grid.columns);
    const std::int64_t floats = s_.outputs + s_.grid.columns + (copied * s_.block_terms);
    return (static_cast<std::size_t>(s_.outputs) * sizeof(double)) +
           (static_cast<std::size_t>(floats) * sizeof(float));
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    const Problem& p = s_.problem;
    const Block block = s_.grid.at(p, workgroup / s_.splits);
    auto* const totals = reinterpret_cast<double*>(scratch);
    auto* const sums = reinterpret_cast<float*>(totals + s_.outputs);
    float* const spare_a = sums + s_.outputs + s_.grid.columns;
    float* const spare_b = spare_a + (s_.grid.rows * s_.block_terms);
    const auto multiply = p.b.is_transposed ? s_.loops.by_columns : s_.loops.by_rows;

    std::fill_n(totals, s_.outputs, 0.0);
    const std::int64_t first = workgroup % s_.splits * s_.split_terms;
    const std::int64_t end = std::min(first + s_.split_terms, p.k);
    for (std::int64_t term = first; term < end; term += s_.block_terms) {
      const Range terms{term, std::min(s_.block_terms, end - term)};
      const auto a =
          Submatrix::of_a(p, buffers, block, terms).as_rows(s_.simd, spare_a, terms.count);
      const Submatrix part = Submatrix::of_b(p, buffers, block, terms);
      const Submatrix stored = p.b.is_transposed ? part.transposed() : part;
      const auto b = stored.as_rows(s_.simd, spare_b, stored.columns);
      for (std::int64_t row = 0; row < block.rows.count; ++row) {
        multiply({a.first + (row * a.pitch), b.first, b.pitch, terms.count, part.columns, sums});
        double* const own = totals + (row * s_.grid.columns);
        for (std::int64_t i = 0; i < part.columns; ++i) own[i] += sums[i];
      }
    }
    if (s_.splits == 1) {
      finish_totals(s_, buffers, block, totals, 1, sums);
    } else {
      std::copy_n(totals, s_.outputs,
                  static_cast<double*>(buffers[kPartials]) + (workgroup * s_.outputs));
    }
  }

 private:
  GemvShape s_;
};

class SumSplitsKernel final : public hal::NativeKernel {
 public:
  explicit SumSplitsKernel(const GemvShape& shape) : s_(shape) {}

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return static_cast<std::size_t>(s_.outputs + s_.grid.columns) * sizeof(float);
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    finish_totals(
        s_, buffers, s_.grid.at(s_.problem, workgroup),
        static_cast<const double*>(buffers[kPartials]) + (workgroup * s_.splits * s_.outputs),
        s_.splits, reinterpret_cast<float*>(scratch));
  }

 private:
  GemvShape s_;
};

std::vector<plan::Estimate> gemv_configurations(const Problem& p, const hal::Capabilities& device) {
  constexpr std::int64_t kMostSplits = 256;
  const hal::Machine& machine = device.machine;
  // A block of B stays in L2 for the next row.
  const std::int64_t widest = p.b.is_transposed ? 64 : 1024;
  std::vector<plan::Estimate> estimates;
  for (std::int64_t columns = widest / 8; columns <= widest; columns *= 2) {
    for (std::int64_t splits = 1; splits <= kMostSplits; splits *= 4) {
      const GemvShape shape(p, columns, splits, device);
      if (splits > 1 && (shape.splits * 2 <= splits || shape.partial_bytes() > kMiB)) break;
      estimates.push_back(
          {{{{"columns", columns}, {"splits", splits}}},
           plan::predict_seconds(shape.multiplying(machine), machine) +
               (splits > 1 ? plan::predict_seconds(shape.adding(machine), machine) : 0)});
    }
    if (columns >= p.n) break;
  }
  return estimates;
}

plan::Recipe gemv_recipe(const Problem& problem, const plan::Configuration& c,
                         const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const GemvShape shape(problem, c["columns"], c["splits"], device);
  const std::vector<plan::Slot> bindings{kA, kB, kBias, plan::kAbsent, kOutput, plan::kScratch};
  plan::Recipe recipe{.run = {plan::make_step(std::make_shared<GemvKernel>(shape), bindings,
                                              shape.multiplying(device.machine), device)},
                      .scratch_bytes = {shape.partial_bytes()}};
  if (shape.splits > 1) {
    recipe.run.push_back(plan::make_step(std::make_shared<SumSplitsKernel>(shape), bindings,
                                         shape.adding(device.machine), device));
  }
  return recipe;
}

}  // namespace

Algorithm cpu_gemv() {
  return {"gemv", hal::Code::native, plan::always_applies, gemv_configurations, gemv_recipe};
}

}  // namespace sporkle::matmul
