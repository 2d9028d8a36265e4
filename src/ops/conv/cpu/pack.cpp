#include "ops/conv/cpu/pack.hpp"

#include <algorithm>
#include <memory>

#include "core/elements.hpp"
#include "core/math.hpp"

namespace sporkle::conv {
namespace {

// One workgroup per panel.
class PackKernel final : public hal::NativeKernel {
 public:
  PackKernel(const Problem& problem, const Panels& panels) : problem_(problem), panels_(panels) {}

  void run(const Buffers& buffers, std::int64_t panel, std::byte* /*scratch*/) const override {
    const auto [weights, bias, packed] = std::array{buffers[0], buffers[1], buffers[2]};
    const std::int64_t in_set = panel % panels_.per_set() * panels_.width;
    const std::int64_t first = (panel / panels_.per_set() * panels_.filters) + in_set;
    const std::int64_t step = panels_.repeated ? 0 : 1;
    const std::int64_t used =
        panels_.repeated ? panels_.width : std::min(panels_.width, panels_.filters - in_set);

    float* row = static_cast<float*>(packed) + (panel * panels_.floats_each());
    std::fill_n(row, panels_.floats_each(), 0.0F);
    for (std::int64_t i = 0; problem_.bias_dtype && i < used; ++i) {
      row[i] = load_float(bias, *problem_.bias_dtype, first + (i * step));
    }
    for (std::int64_t term = 0; term < panels_.terms; ++term) {
      row += panels_.width;
      for (std::int64_t i = 0; i < used; ++i) {
        row[i] = load_float(weights, problem_.weight_dtype,
                            problem_.weight_index(first + (i * step), term));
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

plan::Recipe Panels::recipe(const Problem& problem) const {
  const std::int64_t count = sets * per_set();
  return {.pack = {{std::make_shared<PackKernel>(problem, *this),
                    {kWeights, kBias, plan::kPacked},
                    count}},
          .packed_bytes = static_cast<std::size_t>(count * floats_each()) * sizeof(float),
          .packing = fmt::format("{} sets of panels of {}, repeated: {}", sets, width, repeated)};
}

}  // namespace sporkle::conv
