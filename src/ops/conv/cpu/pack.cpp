#include "ops/conv/cpu/pack.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "core/elements.hpp"
#include "core/math.hpp"

namespace sporkle::conv {
namespace {

// One workgroup per panel.
class PackKernel final : public hal::NativeKernel {
 public:
  PackKernel(Problem problem, const Panels& panels)
      : problem_(std::move(problem)), panels_(panels) {}

  void run(const Buffers& buffers, std::int64_t panel, std::byte* /*scratch*/) const override {
    auto [first, used, row] = panels_.begin(problem_, buffers, panel);
    float* const biases = row - panels_.width;
    for (std::int64_t place = 0; place < panels_.terms; ++place, row += panels_.width) {
      const std::int64_t term =
          panels_.order == Panels::Order::by_tap
              ? (place % problem_.channels * problem_.taps()) + (place / problem_.channels)
              : place;
      for (std::int64_t i = 0; i < used; ++i) {
        row[i] =
            load_float(buffers[0], problem_.weight_dtype, problem_.weight_index(first + i, term));
        if (panels_.skips_padding && !std::isfinite(row[i]))
          biases[i] = std::numeric_limits<float>::quiet_NaN();
      }
    }
  }

 private:
  Problem problem_;
  Panels panels_;
};

}  // namespace

std::int64_t Panels::per_set() const {
  return ceil_div(filters, width);
}

Panels::Begun Panels::begin(const Problem& problem, const hal::NativeKernel::Buffers& buffers,
                            std::int64_t panel) const {
  const std::int64_t in_set = panel % per_set() * width;
  const std::int64_t first = (panel / per_set() * filters) + in_set;
  const std::int64_t used = std::min(width, filters - in_set);
  float* const row = static_cast<float*>(buffers[2]) + (panel * floats_each());
  std::fill_n(row, used < width ? floats_each() : width, 0.0F);
  for (std::int64_t i = 0; problem.bias_dtype && i < used; ++i) {
    row[i] = load_float(buffers[1], *problem.bias_dtype, first + i);
  }
  return {first, used, row + width};
}

plan::Recipe Panels::recipe(const Problem& problem) const {
  const std::int64_t count = sets * per_set();
  return {.pack = {{std::make_shared<PackKernel>(problem, *this),
                    {kWeights, kBias, plan::kPacked},
                    count}},
          .packed_bytes = static_cast<std::size_t>(count * floats_each()) * sizeof(float),
          .packing = fmt::format("{} sets of panels of {}{}{}", sets, width,
                                 order == Order::by_tap ? ", by tap" : "",
                                 skips_padding ? ", skipping the padding" : "")};
}

}  // namespace sporkle::conv
