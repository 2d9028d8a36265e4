// Each output by itself, straight from the definition and in float64: the baseline.
#include <algorithm>
#include <memory>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "ops/conv/algorithms.hpp"
#include "ops/conv/cpu/epilogue.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::conv {
namespace {

constexpr TileGrid kGrid{1, 4 * kLine};

// A workgroup takes part of a row, for one filter.
class Kernel final : public hal::NativeKernel {
 public:
  Kernel(const Problem& problem, const SimdKernels& simd)
      : problem_(problem), simd_(simd), in_(problem.places(kInput)) {}

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return 2 * kGrid.width * sizeof(float);
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    const std::int64_t filters = problem_.groups * problem_.filters;
    const std::int64_t filter = workgroup % filters;
    const Tile tile = kGrid.at(problem_, workgroup / filters);
    auto* const sums = reinterpret_cast<float*>(scratch);
    for (std::int64_t i = 0; i < tile.width; ++i) {
      sums[i] = sum(buffers, tile.image, filter, tile.y, tile.x + i);
    }
    finish(simd_, problem_, tile,
           {sums, Layout::nchw, {0, 1, kGrid.width, 1}, kGrid.width, filter, 1}, buffers,
           sums + kGrid.width);
  }

 private:
  [[nodiscard]] float sum(const Buffers& buffers, std::int64_t image, std::int64_t filter,
                          std::int64_t out_y, std::int64_t out_x) const {
    const Problem& p = problem_;
    const std::int64_t first_channel = filter / p.filters * p.channels;
    double sum = 0;
    std::int64_t term = 0;
    for (std::int64_t c = first_channel; c < first_channel + p.channels; ++c) {
      for (std::int64_t r = 0; r < p.y.kernel; ++r) {
        for (std::int64_t s = 0; s < p.x.kernel; ++s, ++term) {
          const std::int64_t y = p.y.source(out_y, r);
          const std::int64_t x = p.x.source(out_x, s);
          const double value = p.y.contains(y) && p.x.contains(x)
                                   ? load_float(buffers[kInput], p.dtype, in_.at(image, c, y, x))
                                   : 0;
          sum +=
              value * load_float(buffers[kWeights], p.weight_dtype, p.weight_index(filter, term));
        }
      }
    }
    if (p.bias_dtype) sum += load_float(buffers[kBias], *p.bias_dtype, filter);
    return static_cast<float>(sum);
  }

  Problem problem_;
  const SimdKernels& simd_;
  Places in_;
};

plan::Workload workload(const Problem& problem, const hal::Machine& machine) {
  constexpr double kCyclesPerTerm = 6;
  constexpr double kWorkgroupStart = 300;
  const auto terms = static_cast<double>(problem.terms() * std::min(kGrid.width, problem.x.output));
  return {.groups = kGrid.count(problem) * problem.groups * problem.filters,
          .operations = ((terms * kCyclesPerTerm) + kWorkgroupStart) * machine.lanes,
          .footprint = problem.image_bytes()};
}

std::vector<plan::Estimate> configurations(const Problem& problem,
                                           const hal::Capabilities& device) {
  return {{{}, plan::predict_seconds(workload(problem, device.machine), device.machine)}};
}

plan::Recipe recipe(const Problem& problem, const plan::Configuration& /*configuration*/,
                    const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  return {.run = {plan::make_step(std::make_shared<Kernel>(problem, simd_kernels(device.simd)),
                                  {kInput, kWeights, kBias, kResidual, kOutput},
                                  workload(problem, device.machine), device)}};
}

}  // namespace

Algorithm cpu_naive() {
  return {"naive", hal::Code::native, plan::always_applies, configurations, recipe};
}

}  // namespace sporkle::conv
