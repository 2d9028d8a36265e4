#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/elements.hpp"
#include "ops/conv/integer/integer.hpp"

namespace sporkle::conv {
namespace {

class IntegerComparison {
 public:
  IntegerComparison(const Problem& problem, plan::Values values)
      : problem_(problem), form_(engaged(problem.integers)), values_(values) {
    std::memcpy(&levels_, data(kOperand), sizeof(levels_));
  }

  /// How many of that pixel's outputs are wrong.
  [[nodiscard]] std::int64_t count_wrong(std::int64_t pixel) const {
    const std::vector<std::int16_t> window = window_of(pixel);
    const auto* weights = static_cast<const std::int8_t*>(data(kWeights));
    std::int64_t wrong = 0;
    for (std::int64_t filter = 0; filter < problem_.filters; ++filter, weights += window.size()) {
      const std::int64_t sum =
          std::inner_product(window.begin(), window.end(), weights, std::int64_t{0});
      const auto whole = static_cast<std::int32_t>(sum + factor(Form::kOffsets, filter));
      const std::int64_t place = (pixel * problem_.filters) + filter;
      const double output = element(kOutput, place);
      const bool is_right =
          output >= bound(whole, filter, place, -1) && output <= bound(whole, filter, place, 1);
      if (!is_right) ++wrong;
    }
    return wrong;
  }

 private:
  using Form = linalg::Requantisation;

  [[nodiscard]] const void* data(plan::Slot slot) const { return engaged(values_[slot]).data(); }

  [[nodiscard]] double element(plan::Slot slot, std::int64_t index) const {
    return visit_dtype(engaged(values_[slot]).dtype(), [&]<class T>(T) {
      return static_cast<double>(static_cast<const T*>(data(slot))[index]);
    });
  }

  [[nodiscard]] std::int32_t factor(Form::Factors row, std::int64_t filter) const {
    return static_cast<const std::int32_t*>(data(kBias))[(row * problem_.filters) + filter];
  }

  // In the weights' order.
  [[nodiscard]] std::vector<std::int16_t> window_of(std::int64_t pixel) const {
    const Problem& p = problem_;
    const Places input = p.places(kInput);
    std::vector<std::int16_t> window;
    for (std::int64_t tap = 0; tap < p.taps(); ++tap) {
      const std::int64_t y = p.y.source(pixel / p.x.output % p.y.output, tap / p.x.kernel);
      const std::int64_t x = p.x.source(pixel % p.x.output, tap % p.x.kernel);
      const std::int64_t first = input.at(pixel / p.x.output / p.y.output, 0, y, x);
      for (std::int64_t channel = 0; channel < p.channels; ++channel) {
        const double code =
            p.y.contains(y) && p.x.contains(x) ? element(kInput, first + channel) : form_.padding;
        window.push_back(static_cast<std::int16_t>(code - (form_.input == DType::uint8 ? 128 : 0)));
      }
    }
    return window;
  }

  // The result if every float32 operation rounds towards that side. The steps are positive.
  [[nodiscard]] double bound(double whole, std::int64_t filter, std::int64_t place,
                             double side) const {
    if (form_.output == DType::int32) return whole;
    const auto sum_of = [side](double a, double b) {
      return a + b + (side * 0x1p-22 * (std::abs(a) + std::abs(b)));
    };
    double y = sum_of(whole * std::bit_cast<float>(factor(Form::kScales, filter)),
                      std::bit_cast<float>(factor(Form::kBiases, filter)));
    if (form_.rounds_first) {
      y = std::nearbyint(std::clamp<double>(y, levels_.first_least, levels_.first_most)) *
          levels_.step;
    }
    const double residual =
        problem_.has_residual ? element(kResidual, place) - levels_.residual_zero : 0;
    y = std::clamp<double>(sum_of(y, residual * levels_.residual_step), levels_.least,
                           levels_.most);
    return form_.output == DType::float32 ? y : std::nearbyint(y) + levels_.zero;
  }

  const Problem& problem_;
  const Form& form_;
  plan::Values values_;
  Form::Levels levels_;
};

}  // namespace

Check check_integers(const Problem& problem, plan::Values values, ThreadPool& threads) {
  const IntegerComparison comparison(problem, values);
  std::atomic<std::int64_t> wrong = 0;
  threads.run(problem.pixels(), [&](std::int64_t pixel, int /*thread*/) {
    if (const std::int64_t count = comparison.count_wrong(pixel); count > 0) wrong += count;
  });
  constexpr double kLessThanOneOutput = 1e-12;
  return {.error = as_double(wrong) / as_double(problem.outputs()),
          .tolerance = kLessThanOneOutput};
}

}  // namespace sporkle::conv
