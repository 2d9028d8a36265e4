// Resize, as a table of sources and weights for each axis.
#include <algorithm>
#include <cmath>

#include "core/shape.hpp"
#include "onnx/operators/operator.hpp"

namespace sporkle::model {
namespace {

struct Stretch {
  std::size_t axis;
  double input;
  double output;
  double exact_output;  ///< Before rounding. Over the input, it is the scale.
  double first = 0;     ///< These two are the region of interest, as fractions.
  double last = 1;
  std::optional<float> scale{};  ///< If the node gives one.

  /// Where a result lies in the input.
  [[nodiscard]] double position(const std::string& mode, double result) const {
    const auto unscaled = [this](double x) {
      // In float32, a scale such as 0.8 lands on the pixels that it is meant to.
      return scale ? static_cast<float>(x) / *scale : x * input / exact_output;
    };
    if (mode == "asymmetric") return unscaled(result);
    if (mode == "tf_half_pixel_for_nn") return unscaled(result + 0.5);
    if (mode == "align_corners") return output > 1 ? result * (input - 1) / (output - 1) : 0;
    if (mode == "tf_crop_and_resize") {
      const double span = (last - first) * (input - 1);
      return (first * (input - 1)) + (output > 1 ? result * span / (output - 1) : span / 2);
    }
    if (mode == "pytorch_half_pixel" && output <= 1) return 0;
    const double margin =
        mode == "half_pixel_symmetric" ? input / 2 * (1 - (output / exact_output)) : 0;
    return margin + unscaled(result + 0.5) - 0.5;
  }
};

std::vector<Stretch> stretches_of(const Call& call, const Shape& shape, bool is_old) {
  const std::optional<Shape> listed = call.attribute<Shape>("axes");
  const Axes axes = listed ? axes_of(*listed, shape.size()) : axes_from(0, shape.size());
  const std::vector<double> scales = call.reals("scales", is_old ? 1 : 2);
  const Shape sizes = call.integers("sizes", 3).value_or(Shape());
  if (scales.size() + sizes.size() != axes.size() || (!scales.empty() && !sizes.empty()))
    fail("it needs either a scale or a size for each of {} axes", axes.size());

  std::vector<Stretch> stretches;
  std::vector<double> ratios;
  for (std::size_t index = 0; const std::size_t axis : axes) {
    const auto input = static_cast<double>(shape[axis]);
    // The product is rounded to float32 first, as ONNX's own inference of shapes has it.
    const double exact = sizes.empty() ? input * scales[index] : static_cast<double>(sizes[index]);
    stretches.push_back(
        {axis, input, std::floor(sizes.empty() ? static_cast<float>(exact) : exact), exact});
    if (sizes.empty()) stretches.back().scale = static_cast<float>(scales[index]);
    ratios.push_back(exact / input);
    ++index;
  }
  const std::string policy = call.text("keep_aspect_ratio_policy", "stretch");
  for (Stretch& stretch : stretches) {
    if (!sizes.empty() && policy != "stretch") {
      const auto [least, most] = std::ranges::minmax(ratios);
      stretch.exact_output = stretch.input * (policy == "not_larger" ? least : most);
      stretch.output = std::round(stretch.exact_output);
    }
    const bool is_sound = stretch.output >= 0 && stretch.output <= INT32_MAX &&
                          (stretch.input > 0 || stretch.output == 0);
    if (!is_sound) fail("an axis of {} cannot be resized to {}", stretch.input, stretch.output);
  }
  return stretches;
}

class Interpolation {
 public:
  Interpolation(const Call& call, const Stretch& stretch, bool is_old)
      : stretch_(stretch),
        mode_(call.text("mode", "nearest")),
        coordinates_(
            call.text("coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel")),
        rounding_(call.text("nearest_mode", "round_prefer_floor")),
        cubic_(call.real("cubic_coeff_a", -0.75F)),
        excludes_outside_(call.integer("exclude_outside", 0) != 0) {
    const double scale = stretch.exact_output / stretch.input;
    if (is_old) rounding_ = scale < 1 ? "ceil" : "floor";
    if (call.integer("antialias", 0) != 0 && scale > 0) narrowing_ = std::min(scale, 1.0);
    const double radius = std::ceil((mode_ == "cubic" ? 2 : 1) / narrowing_);
    taps_ = mode_ == "nearest" ? 1 : static_cast<std::int64_t>(std::min(2 * radius, 1e18));
  }

  [[nodiscard]] std::int64_t taps() const { return taps_; }

  [[nodiscard]] std::vector<Builder::Tap> taps_of(std::int64_t result) const {
    const double x = stretch_.position(coordinates_, static_cast<double>(result));
    const double end = stretch_.input - 1;
    const auto clamped = [&](double source) {
      return static_cast<std::int64_t>(std::clamp(source, 0.0, end));
    };
    std::vector<Builder::Tap> taps(static_cast<std::size_t>(taps_));
    if (std::isnan(x) || (coordinates_ == "tf_crop_and_resize" && (x < 0 || x > end))) {
      taps[0] = {-1, 1};
    } else if (mode_ == "nearest") {
      taps[0] = {clamped(rounded(x)), 1};
    } else {
      double source = std::floor(x) - (static_cast<double>(taps_) / 2);
      double total = 0;
      for (Builder::Tap& tap : taps) {
        ++source;
        const bool is_excluded = excludes_outside_ && (source < 0 || source > end);
        tap = {clamped(source), is_excluded ? 0 : weight(std::abs(source - x) * narrowing_)};
        total += tap.second;
      }
      for (Builder::Tap& tap : taps) tap.second /= total;
    }
    return taps;
  }

 private:
  [[nodiscard]] double rounded(double x) const {
    if (rounding_ == "floor") return std::floor(x);
    if (rounding_ == "ceil") return std::ceil(x);
    return rounding_ == "round_prefer_ceil" ? std::floor(x + 0.5) : std::ceil(x - 0.5);
  }

  [[nodiscard]] double weight(double distance) const {
    // A weight that is zero but for rounding would pass a NaN on.
    constexpr double kRounding = 1e-14;
    if (std::abs(distance - std::round(distance)) < kRounding) distance = std::round(distance);
    if (mode_ != "cubic") return std::max(1 - distance, 0.0);
    if (distance <= 1)
      return ((((cubic_ + 2) * distance) - (cubic_ + 3)) * distance * distance) + 1;
    return distance < 2 ? cubic_ * (distance - 1) * (distance - 2) * (distance - 2) : 0;
  }

  Stretch stretch_;
  std::string mode_;
  std::string coordinates_;
  std::string rounding_;
  double cubic_;
  bool excludes_outside_;
  double narrowing_ = 1;
  std::int64_t taps_ = 1;
};

Outputs lower_resize(Builder& b, const Call& call) {
  Id x = call.input(0);
  const bool is_old = call.opset < 11;
  std::vector<Stretch> stretches = stretches_of(call, b.shape(x), is_old);
  const std::string coordinates = call.text("coordinate_transformation_mode", "");
  if (coordinates == "tf_crop_and_resize") {
    const std::vector<double> region = call.reals("roi", 1);
    if (region.size() != 2 * stretches.size())
      fail("its roi needs a start and an end for each axis");
    for (std::size_t index = 0; Stretch& stretch : stretches) {
      stretch.first = region[index];
      stretch.last = region[stretches.size() + index++];
    }
  }
  Shape whole = b.shape(x);
  for (const Stretch& stretch : stretches)
    whole[stretch.axis] = static_cast<std::int64_t>(stretch.output);
  require_within_limits(whole);  // Before the first axis's tables.
  for (const Stretch& stretch : stretches) {
    const bool is_same =
        stretch.exact_output == stretch.input && stretch.first == 0 && stretch.last == 1;
    if (is_same && (coordinates != "tf_half_pixel_for_nn" || stretch.input <= 1)) continue;
    const Interpolation interpolation(call, stretch, is_old);
    std::vector<Builder::Tap> taps;
    x = b.resample(x, {stretch.axis, call.real("extrapolation_value", 0)},
                   static_cast<std::int64_t>(stretch.output), interpolation.taps(),
                   [&](std::int64_t result, std::int64_t tap) {
                     if (tap == 0) taps = interpolation.taps_of(result);
                     return taps[static_cast<std::size_t>(tap)];
                   });
  }
  return {x};
}

}  // namespace

std::vector<Operator> resizing_operators() {
  return {{.type = "Resize",
           .lower = lower_resize,
           .attributes =
               "antialias axes cubic_coeff_a exclude_outside extrapolation_value "
               "mode=nearest|linear|cubic keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
               "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil "
               "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
               "align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize",
           .first_constant = 1},
          {.type = "Upsample",
           .lower = lower_resize,
           .attributes = "mode=nearest|linear scales",
           .first_constant = 1,
           .last_opset = 10}};
}

}  // namespace sporkle::model
