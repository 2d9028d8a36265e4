#include "ops/conv/reference.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>
#include <vector>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "ops/builtin/chain_function.hpp"

namespace sporkle::conv {
namespace {

// Sums are taken for this many pixels side by side, which lets the compiler vectorise them.
constexpr std::size_t kPixels = 16;
using Row = std::array<double, kPixels>;
constexpr std::int64_t kTermsAtOnce = 256;

double activate(Activation::Kind kind, double slope, double x) {
  if (std::isnan(x)) return x;
  using enum Activation::Kind;
  // clang-format off
  switch (kind) {
    case none:      return x;
    case relu:      return std::max(x, 0.0);
    case relu6:     return std::clamp(x, 0.0, 6.0);
    case leaky:     return x >= 0 ? x : slope * x;
    case sigmoid:   return 1 / (1 + std::exp(-x));
    case silu:      return x / (1 + std::exp(-x));
    case tanh:      return std::tanh(x);
    case gelu:      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case hardswish: return x * std::clamp(x + 3, 0.0, 6.0) / 6;
  }
  // clang-format on
  return x;
}

// An operand as dense float32, which holds float16 exactly, or as float64. It is copied only if it
// has to be.
class Numbers {
 public:
  Numbers(const std::optional<ArrayView>& view, bool is_float64) : is_float64_(is_float64) {
    if (!view) return;
    const DType dtype = is_float64 ? DType::float64 : DType::float32;
    const bool usable = view->dtype() == dtype && view->is_dense() && is_aligned(*view);
    data_ = usable ? view->data() : copy_.emplace(*view, dtype).data();
  }

  /// Zero for an operand that is absent.
  double operator[](std::int64_t index) const {
    if (data_ == nullptr) return 0;
    return is_float64_ ? static_cast<const double*>(data_)[index]
                       : static_cast<const float*>(data_)[index];
  }

 private:
  bool is_float64_;
  std::optional<Array> copy_;
  const void* data_ = nullptr;
};

// A sum of the sums of blocks, with what rounding has left out of it.
struct Total {
  double sum = 0;
  double lost = 0;

  void add(double block) {
    const double rounded = sum + block;
    lost += std::abs(sum) >= std::abs(block) ? (sum - rounded) + block : (block - rounded) + sum;
    sum = rounded;
  }
  [[nodiscard]] double value() const { return std::isfinite(sum) ? sum + lost : sum; }
};

double largest_of(DType dtype) {
  if (dtype == DType::float64) return std::numeric_limits<double>::max();
  return dtype == DType::float16 ? 65504 : std::numeric_limits<float>::max();
}

struct Tally {
  double squared_error = 0;
  double squared_reference = 0;
  double squared_products = 0;
  std::int64_t mismatches = 0;
  std::int64_t non_finite = 0;

  // An error counts as it would have before it grew by `gain`.
  void add(double output, double reference, double gain, double overflow) {
    non_finite += std::isfinite(output) ? 0 : 1;
    if (std::isfinite(output) && std::isfinite(reference)) {
      squared_error += (output - reference) * (output - reference) / (gain * gain);
      squared_reference += reference * reference / (gain * gain);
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
        is_float64_(problem.dtype == DType::float64),
        input_(values[kInput], is_float64_),
        weights_(values[kWeights], is_float64_),
        bias_(values[kBias], is_float64_),
        residual_(values[kResidual], is_float64_),
        operand_(problem.tail.has_operand ? values[kOperand] : std::nullopt, is_float64_),
        output_(values[kOutput], is_float64_),
        in_(problem.places(kInput)),
        added_(problem.places(kResidual)),
        other_(problem.places(kOperand)),
        out_(problem.places(kOutput)),
        image_(problem.shuffled()),
        slope_(problem.float64_slope()) {}

  // Checks every filter of one group, on up to kPixels pixels.
  [[nodiscard]] Tally run(std::int64_t group, std::int64_t first_pixel) const {
    std::vector<Pixel> pixels;
    for (std::int64_t pixel = first_pixel; pixel < problem_.pixels() && pixels.size() < kPixels;
         ++pixel) {
      pixels.push_back({pixel / problem_.x.output / problem_.y.output,
                        pixel / problem_.x.output % problem_.y.output, pixel % problem_.x.output});
    }
    std::vector<Sums> sums(static_cast<std::size_t>(problem_.filters));
    for (std::int64_t term = 0; term < problem_.terms(); term += kTermsAtOnce)
      add_terms(group, term, gather(group, term, pixels), sums);

    Tally tally;
    for (std::int64_t filter = group * problem_.filters; const Sums& own : sums) {
      double shown = 0;
      for (std::size_t i = 0; const Pixel& pixel : pixels) {
        const double share = compare(pixel, filter, own.totals[i++].value(), tally);
        shown += share * share;
      }
      if (std::isfinite(own.squared_products))
        tally.squared_products +=
            own.squared_products * (shown / static_cast<double>(pixels.size()));
      ++filter;
    }
    return tally;
  }

 private:
  struct Pixel {
    std::int64_t image;
    std::int64_t y;
    std::int64_t x;
  };
  // One filter's.
  struct Sums {
    std::array<Total, kPixels> totals;
    double squared_products = 0;
  };

  // Returns how much of an error in the sum would show in the output, up to all of it.
  double compare(const Pixel& pixel, std::int64_t filter, double total, Tally& tally) const {
    const auto& [down, across] = problem_.shuffle;
    const std::int64_t phase = filter / image_.channels;
    const std::int64_t y = (pixel.y * down.block) + (phase / across.block) - down.before;
    const std::int64_t x = (pixel.x * across.block) + (phase % across.block) - across.before;
    if (y < 0 || y >= image_.height || x < 0 || x >= image_.width) return 1;
    const auto in = [&](const Places& places) {
      return places.at(pixel.image, filter % image_.channels, y, x);
    };
    const double output = output_[in(out_)];
    const double sum = total + bias_[filter] + residual_[in(added_)];
    // An infinite sum may have turned into NaN, which an activation does not make finite again.
    const bool turned = std::isinf(sum) && std::isnan(output);
    const double activated = turned ? sum : activate(problem_.activation.kind, slope_, sum);
    const auto [reference, gain] = problem_.tail.function && !turned
                                       ? after_tail(activated, operand_[in(other_)], filter)
                                       : std::pair(activated, 1.0);
    tally.add(output, reference, std::max(gain, 1.0), largest_of(problem_.dtype));
    constexpr double kTailsOwnError = 1e-6;  // Its functions round in float32.
    return std::min(std::max(gain, kTailsOwnError / tolerance(problem_)), 1.0);
  }

  // The tail's result, and by how much it multiplies a small error.
  [[nodiscard]] std::pair<double, double> after_tail(double activated, double operand,
                                                     std::int64_t filter) const {
    using Three = std::array<float, 3>;
    const auto same = [](double value) {
      const auto single = static_cast<float>(value);
      return Three{single, single, single};
    };
    const auto vector = [&](std::int64_t row) {
      return same(row <= problem_.tail.vectors ? bias_[(row * problem_.output().channels) + filter]
                                               : 0);
    };
    const double step = 1e-4 * (1 + std::abs(activated));
    Three values{static_cast<float>(activated), static_cast<float>(activated - step),
                 static_cast<float>(activated + step)};
    const std::array others{same(operand), vector(1), vector(2)};
    const std::array<const float*, Tail::kArity> arguments{values.data(), others[0].data(),
                                                           others[1].data(), others[2].data()};
    problem_.tail.function->prepare(hal::Simd::baseline);
    problem_.tail.function->apply(hal::Simd::baseline, arguments, values.data(),
                                  std::ssize(values));
    const double gain =
        std::max(std::abs(values[1] - values[0]), std::abs(values[2] - values[0])) / step;
    return {values[0], std::isfinite(gain) ? gain : 1};
  }

  // A row for each term from `first` on, with a column for each pixel.
  [[nodiscard]] std::vector<Row> gather(std::int64_t group, std::int64_t first,
                                        const std::vector<Pixel>& pixels) const {
    std::vector<Row> rows(
        static_cast<std::size_t>(std::min(kTermsAtOnce, problem_.terms() - first)));
    for (std::int64_t term = first; Row& row : rows) {
      const std::int64_t c = (group * problem_.channels) + (term / problem_.taps());
      const std::int64_t r = term / problem_.x.kernel % problem_.y.kernel;
      const std::int64_t s = term++ % problem_.x.kernel;
      for (std::size_t i = 0; i < pixels.size(); ++i) {
        const std::int64_t y = problem_.y.source(pixels[i].y, r);
        const std::int64_t x = problem_.x.source(pixels[i].x, s);
        if (!problem_.y.contains(y) || !problem_.x.contains(x)) continue;
        row[i] = input_[in_.at(pixels[i].image, c, y, x)];
      }
    }
    return rows;
  }

  void add_terms(std::int64_t group, std::int64_t first, const std::vector<Row>& rows,
                 std::vector<Sums>& sums) const {
    std::vector<double> squared_inputs(rows.size());
    for (std::size_t term = 0; term < rows.size(); ++term) {
      for (const double x : rows[term]) squared_inputs[term] += std::isfinite(x) ? x * x : 0;
    }
    for (std::int64_t filter = group * problem_.filters; Sums& own : sums) {
      Row block{};
      double squared_products = 0;
      for (std::size_t term = 0; term < rows.size(); ++term) {
        const double w =
            weights_[problem_.weight_index(filter, first + static_cast<std::int64_t>(term))];
        for (std::size_t i = 0; i < kPixels; ++i) block[i] += w * rows[term][i];
        squared_products += w * w * squared_inputs[term];
      }
      for (std::size_t i = 0; i < kPixels; ++i) own.totals[i].add(block[i]);
      own.squared_products += squared_products;
      ++filter;
    }
  }

  const Problem& problem_;
  bool is_float64_;
  Numbers input_, weights_, bias_, residual_, operand_, output_;
  Places in_, added_, other_, out_;
  ImageAxes image_;
  double slope_;
};

}  // namespace

double tolerance(const Problem& problem) {
  if (problem.dtype == DType::float64) return 5e-14;
  if (problem.dtype == DType::float16) return 1e-3;
  return problem.precision == Precision::strict ? 5e-6 : 5e-5;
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
