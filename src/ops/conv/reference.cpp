#include "ops/conv/reference.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "core/elements.hpp"
#include "core/math.hpp"

namespace sporkle::conv {
namespace {

// Sums are taken for this many pixels side by side, which lets the compiler vectorise them.
constexpr std::size_t kPixels = 16;
using Row = std::array<double, kPixels>;

double activate(const Activation& activation, double x) {
  if (std::isnan(x)) return x;
  using enum Activation::Kind;
  // clang-format off
  switch (activation.kind) {
    case none:      return x;
    case relu:      return std::max(x, 0.0);
    case relu6:     return std::clamp(x, 0.0, 6.0);
    case leaky:     return x >= 0 ? x : activation.slope * x;
    case sigmoid:   return 1 / (1 + std::exp(-x));
    case silu:      return x / (1 + std::exp(-x));
    case tanh:      return std::tanh(x);
    case gelu:      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case hardswish: return x * std::clamp(x + 3, 0.0, 6.0) / 6;
  }
  // clang-format on
  return x;
}

// An operand as dense float32, which holds float16 exactly. It is copied only if it has to be.
class Floats {
 public:
  explicit Floats(const std::optional<ArrayView>& view) {
    if (!view) return;
    const bool usable = view->dtype() == DType::float32 && view->is_dense();
    data_ = static_cast<const float*>(usable ? view->data()
                                             : copy_.emplace(*view, DType::float32).data());
  }

  /// Zero for an operand that is absent.
  double operator[](std::int64_t index) const { return data_ != nullptr ? data_[index] : 0; }

 private:
  std::optional<Array> copy_;
  const float* data_ = nullptr;
};

struct Tally {
  double squared_error = 0;
  double squared_reference = 0;
  double squared_products = 0;
  std::int64_t mismatches = 0;
  std::int64_t non_finite = 0;

  void add(double output, double reference, double overflow) {
    non_finite += std::isfinite(output) ? 0 : 1;
    if (std::isfinite(output) && std::isfinite(reference)) {
      squared_error += (output - reference) * (output - reference);
      squared_reference += reference * reference;
    } else if (std::isnan(output)) {
      mismatches += std::isfinite(reference) ? 1 : 0;  // An infinity may turn into NaN.
    } else {
      const bool overflowed = std::abs(reference) >= overflow && output * reference > 0;
      mismatches += std::isinf(output) && overflowed ? 0 : 1;
    }
  }
};

class Comparison {
 public:
  Comparison(const Problem& problem, plan::Values values)
      : problem_(problem),
        input_(values[kInput]),
        weights_(values[kWeights]),
        bias_(values[kBias]),
        residual_(values[kResidual]),
        output_(values[kOutput]),
        in_(problem.input().strides(problem.input_layout)),
        out_(problem.output().strides(problem.output_layout)),
        overflow_(problem.dtype == DType::float16 ? 65504 : std::numeric_limits<float>::max()) {}

  // Checks every filter of one group, on up to kPixels pixels.
  [[nodiscard]] Tally run(std::int64_t group, std::int64_t first_pixel) const {
    const auto count = std::min(kPixels, static_cast<std::size_t>(problem_.pixels() - first_pixel));
    std::vector<Row> windows(static_cast<std::size_t>(problem_.terms()));
    std::array<std::int64_t, kPixels> places{};
    for (std::size_t i = 0; i < count; ++i) {
      places[i] = gather(group, first_pixel + static_cast<std::int64_t>(i), i, windows);
    }
    std::vector<double> squared_inputs(windows.size());
    for (std::size_t term = 0; term < windows.size(); ++term) {
      for (const double x : windows[term]) squared_inputs[term] += std::isfinite(x) ? x * x : 0;
    }

    Tally tally;
    for (std::int64_t filter = group * problem_.filters; filter < (group + 1) * problem_.filters;
         ++filter) {
      Row sums{};
      double squared_products = 0;
      for (std::size_t term = 0; term < windows.size(); ++term) {
        const double w = weights_[problem_.weight_index(filter, static_cast<std::int64_t>(term))];
        for (std::size_t i = 0; i < kPixels; ++i) sums[i] += w * windows[term][i];
        squared_products += w * w * squared_inputs[term];
      }
      if (std::isfinite(squared_products)) tally.squared_products += squared_products;
      for (std::size_t i = 0; i < count; ++i) {
        const std::int64_t at = places[i] + (filter * out_.channels);
        const double sum = sums[i] + bias_[filter] + residual_[at];
        // An infinite sum may have turned into NaN, which an activation does not make finite again.
        const bool turned = std::isinf(sum) && std::isnan(output_[at]);
        tally.add(output_[at], turned ? sum : activate(problem_.activation, sum), overflow_);
      }
    }
    return tally;
  }

 private:
  // Puts a pixel's window into one column of `windows`, and returns its place in the output.
  std::int64_t gather(std::int64_t group, std::int64_t pixel, std::size_t column,
                      std::vector<Row>& windows) const {
    const std::int64_t out_x = pixel % problem_.x.output;
    const std::int64_t out_y = pixel / problem_.x.output % problem_.y.output;
    const std::int64_t image = pixel / problem_.x.output / problem_.y.output;
    auto term = windows.begin();
    for (std::int64_t c = group * problem_.channels; c < (group + 1) * problem_.channels; ++c) {
      for (std::int64_t r = 0; r < problem_.y.kernel; ++r) {
        for (std::int64_t s = 0; s < problem_.x.kernel; ++s, ++term) {
          const std::int64_t y = problem_.y.source(out_y, r);
          const std::int64_t x = problem_.x.source(out_x, s);
          if (!problem_.y.contains(y) || !problem_.x.contains(x)) continue;
          (*term)[column] =
              input_[(image * in_.batch) + (c * in_.channels) + (y * in_.height) + (x * in_.width)];
        }
      }
    }
    return (image * out_.batch) + (out_y * out_.height) + (out_x * out_.width);
  }

  const Problem& problem_;
  Floats input_, weights_, bias_, residual_, output_;
  ImageAxes in_, out_;
  double overflow_;
};

}  // namespace

double tolerance(const Problem& problem) {
  // Rounding errors grow like a random walk, and the contract's figures are for this many terms.
  constexpr double kTerms = 16384;
  const double growth = std::sqrt(std::max(1.0, static_cast<double>(problem.terms()) / kTerms));
  const double arithmetic = (problem.precision == Precision::strict ? 5e-6 : 5e-5) * growth;
  return problem.dtype == DType::float16 ? std::max(1e-3, arithmetic) : arithmetic;
}

Check check_against_reference(const Problem& problem, plan::Values values, ThreadPool& threads) {
  const Comparison comparison(problem, values);
  const auto blocks = ceil_div<std::int64_t>(problem.pixels(), kPixels);
  // A tally per task and not per thread, so that the result does not depend on the schedule.
  const std::int64_t all_blocks = blocks * problem.groups;
  const std::int64_t tasks = std::min<std::int64_t>(all_blocks, 1024);
  std::vector<Tally> tallies(static_cast<std::size_t>(tasks));
  const auto accumulate = [](Tally& total, const Tally& part) {
    total.squared_error += part.squared_error;
    total.squared_reference += part.squared_reference;
    total.squared_products += part.squared_products;
    total.mismatches += part.mismatches;
    total.non_finite += part.non_finite;
  };
  threads.run(tasks, [&](std::int64_t task, int /*thread*/) {
    Tally tally;
    // Neighbours go together, or every task would sweep arrays that no cache holds.
    const std::int64_t end = all_blocks * (task + 1) / tasks;
    for (std::int64_t block = all_blocks * task / tasks; block < end; ++block) {
      accumulate(tally, comparison.run(block / blocks, block % blocks * std::int64_t{kPixels}));
    }
    tallies[static_cast<std::size_t>(task)] = tally;
  });

  Tally total;
  for (const Tally& tally : tallies) accumulate(total, tally);
  const double scale = std::max(total.squared_reference, total.squared_products);
  return {.error = total.squared_error == 0 ? 0 : std::sqrt(total.squared_error / scale),
          .tolerance = tolerance(problem),
          .non_finite_mismatches = total.mismatches,
          .non_finite_outputs = total.non_finite};
}

}  // namespace sporkle::conv
