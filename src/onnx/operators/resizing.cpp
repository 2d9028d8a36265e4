// Resize, as a table of sources and weights for each axis.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "core/text.hpp"
#include "onnx/operators/indexing.hpp"

namespace sporkle::model {
namespace {

enum class Mode : std::uint8_t { nearest, linear, cubic };
enum class Rounding : std::uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil };
enum class Coordinates : std::uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize,
};

// The names of each one's values, in its order.
constexpr std::string_view kModes = "nearest|linear|cubic";
constexpr std::string_view kRoundings = "round_prefer_floor|round_prefer_ceil|floor|ceil";
constexpr std::string_view kCoordinates =
    "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|"
    "tf_half_pixel_for_nn|tf_crop_and_resize";

template <class Choice>
Choice choice_of(const Call& call, std::string_view attribute, std::string_view names,
                 Choice otherwise) {
  const std::vector<std::string> all = split(names, '|');
  const auto found = std::ranges::find(all, call.text(attribute, ""));
  return found != all.end() ? static_cast<Choice>(found - all.begin()) : otherwise;
}

/// What a Resize does along one axis.
struct Stretch {
  std::size_t axis;
  Dim input;
  Dim output;
  std::optional<double> ratio{};  ///< Of the output before rounding to the input, if one is given.
  bool is_scale = false;          ///< The node gives that ratio itself.
  double first = 0;               ///< These two are the region of interest, as fractions.
  double last = 1;
};

// Negative if it is no extent. A scale's product is rounded to float32 first, as ONNX's own
// inference of shapes has it.
Dim stretched(const Dim& input, double ratio, bool is_scale) {
  constexpr std::int64_t kExactInFloat = 1 << 24;
  if (ratio >= 1 && ratio <= kExactInFloat && ratio == std::floor(ratio)) {
    const Dim whole = input * static_cast<std::int64_t>(ratio);
    if (!guard_less(kExactInFloat, whole)) return whole;
  }
  return opaque(
      fmt::format("stretch {} {}", ratio, is_scale), {input}, [=](Word extent, Word, Word) {
        const double exact = as_double(extent) * ratio;
        const double output = is_scale ? std::floor(static_cast<float>(exact)) : std::round(exact);
        return output >= 0 && output <= INT32_MAX ? static_cast<std::int64_t>(output) : -1;
      });
}

std::vector<Stretch> stretches_of(const Call& call, const Dims& shape, bool is_old) {
  const std::optional<Shape> listed = call.attribute<Shape>("axes");
  const Axes axes = listed ? axes_of(*listed, shape.size()) : axes_from(0, shape.size());
  const std::vector<double> scales = call.reals("scales", is_old ? 1 : 2);
  const Dims sizes = call.sizes("sizes", 3).value_or(Dims());
  if (scales.size() + sizes.size() != axes.size() || (!scales.empty() && !sizes.empty()))
    fail("it needs either a scale or a size for each of {} axes", axes.size());

  const std::string policy = call.text("keep_aspect_ratio_policy", "stretch");
  std::optional<double> common;
  for (std::size_t index = 0; policy != "stretch" && index < sizes.size(); ++index) {
    const double ratio =
        as_double(guard_value(sizes[index])) / as_double(guard_value(shape[axes[index]]));
    if (!common || (policy == "not_larger" ? ratio < *common : ratio > *common)) common = ratio;
  }
  std::vector<Stretch> stretches;
  for (const std::size_t axis : axes) {
    const std::size_t index = stretches.size();
    const std::optional<double> ratio = sizes.empty() ? scales[index] : common;
    const Dim output = ratio ? stretched(shape[axis], *ratio, sizes.empty()) : sizes[index];
    if (!guard_within(output, 0, shape[axis] == 0 ? 0 : INT32_MAX)) {
      fail("an axis of {} cannot be resized to {}", shape[axis].hint(),
           ratio ? as_double(shape[axis].hint()) * *ratio : as_double(output.hint()));
    }
    stretches.push_back({axis, shape[axis], output, ratio, sizes.empty()});
  }
  return stretches;
}

/// The taps of one axis.
class Interpolation {
 public:
  Interpolation(const Call& call, const Stretch& stretch, bool is_old)
      : stretch_(stretch),
        mode_(choice_of(call, "mode", kModes, Mode::nearest)),
        coordinates_(choice_of(call, "coordinate_transformation_mode", kCoordinates,
                               is_old ? Coordinates::asymmetric : Coordinates::half_pixel)),
        rounding_(choice_of(call, "nearest_mode", kRoundings, Rounding::round_prefer_floor)),
        cubic_(call.real("cubic_coeff_a", -0.75F)),
        excludes_outside_(call.integer("exclude_outside", 0) != 0) {
    const bool antialiases = call.integer("antialias", 0) != 0;
    if (!stretch.ratio && (antialiases || is_old)) guard_values({stretch.input, stretch.output});
    set_extents(stretch.input.hint(), stretch.output.hint());
    const double scale = stretch.ratio.value_or(output_ / input_);
    if (is_old) rounding_ = scale < 1 ? Rounding::ceil : Rounding::floor;
    if (antialiases && scale > 0) narrowing_ = std::min(scale, 1.0);
  }

  void set_extents(std::int64_t input, std::int64_t output) {
    input_ = as_double(input);
    output_ = as_double(output);
    exact_output_ = stretch_.ratio ? input_ * *stretch_.ratio : output_;
  }

  /// Whether it changes nothing, at any size.
  [[nodiscard]] bool is_identity() const {
    const bool keeps_extent =
        stretch_.ratio ? stretch_.ratio == 1 : stretch_.output == stretch_.input;
    return (keeps_extent || stretch_.input == 0) && stretch_.first == 0 && stretch_.last == 1 &&
           (coordinates_ != Coordinates::tf_half_pixel_for_nn || stretch_.input.most() <= 1);
  }

  /// How often it repeats each element, if that is all that it does at any size. Else zero.
  [[nodiscard]] std::int64_t repeats() const {
    using enum Coordinates;
    const bool rounds_down = coordinates_ == asymmetric || coordinates_ == tf_half_pixel_for_nn;
    const bool is_centred = coordinates_ == half_pixel || coordinates_ == pytorch_half_pixel ||
                            coordinates_ == half_pixel_symmetric;
    const bool rounds_to_nearest =
        rounding_ == Rounding::round_prefer_floor || rounding_ == Rounding::round_prefer_ceil;
    if (mode_ != Mode::nearest || input_ == 0 ||
        !(rounds_down ? rounding_ == Rounding::floor : is_centred && rounds_to_nearest))
      return 0;
    const std::int64_t factor = stretch_.output.hint() / stretch_.input.hint();
    const bool is_whole = stretch_.output == stretch_.input * factor &&
                          stretch_.ratio.value_or(as_double(factor)) == as_double(factor);
    return is_whole ? factor : 0;
  }

  [[nodiscard]] std::int64_t taps() const {
    const double radius = std::ceil((mode_ == Mode::cubic ? 2 : 1) / narrowing_);
    return mode_ == Mode::nearest ? 1 : static_cast<std::int64_t>(std::min(2 * radius, 1e18));
  }

  void operator()(std::int64_t result, std::span<Builder::Tap> taps) const {
    const double x = position(as_double(result));
    const double end = input_ - 1;
    const auto clamped = [&](double source) {
      return static_cast<std::int64_t>(std::clamp(source, 0.0, end));
    };
    if (std::isnan(x) || (coordinates_ == Coordinates::tf_crop_and_resize && (x < 0 || x > end))) {
      std::ranges::fill(taps, Builder::Tap());
      taps[0] = {-1, 1};
    } else if (mode_ == Mode::nearest) {
      taps[0] = {clamped(rounded(x)), 1};
    } else {
      double source = std::floor(x) - (static_cast<double>(taps.size()) / 2);
      double total = 0;
      for (Builder::Tap& tap : taps) {
        ++source;
        const bool is_excluded = excludes_outside_ && (source < 0 || source > end);
        tap = {clamped(source), is_excluded ? 0 : weight(std::abs(source - x) * narrowing_)};
        total += tap.second;
      }
      for (Builder::Tap& tap : taps) tap.second /= total;
    }
  }

 private:
  // Where a result lies in the input.
  [[nodiscard]] double position(double result) const {
    using enum Coordinates;
    const auto unscaled = [this](double x) {
      // In float32, a scale such as 0.8 lands on the pixels that it is meant to.
      return stretch_.is_scale
                 ? static_cast<float>(x) / static_cast<float>(stretch_.ratio.value_or(1))
                 : x * input_ / exact_output_;
    };
    if (coordinates_ == asymmetric) return unscaled(result);
    if (coordinates_ == tf_half_pixel_for_nn) return unscaled(result + 0.5);
    if (coordinates_ == align_corners)
      return output_ > 1 ? result * (input_ - 1) / (output_ - 1) : 0;
    if (coordinates_ == tf_crop_and_resize) {
      const double span = (stretch_.last - stretch_.first) * (input_ - 1);
      return (stretch_.first * (input_ - 1)) +
             (output_ > 1 ? result * span / (output_ - 1) : span / 2);
    }
    if (coordinates_ == pytorch_half_pixel && output_ <= 1) return 0;
    const double margin =
        coordinates_ == half_pixel_symmetric ? input_ / 2 * (1 - (output_ / exact_output_)) : 0;
    return margin + unscaled(result + 0.5) - 0.5;
  }

  [[nodiscard]] double rounded(double x) const {
    if (rounding_ == Rounding::floor) return std::floor(x);
    if (rounding_ == Rounding::ceil) return std::ceil(x);
    return rounding_ == Rounding::round_prefer_ceil ? std::floor(x + 0.5) : std::ceil(x - 0.5);
  }

  [[nodiscard]] double weight(double distance) const {
    // A weight that is zero but for rounding would pass a NaN on.
    constexpr double kRounding = 1e-14;
    if (std::abs(distance - std::round(distance)) < kRounding) distance = std::round(distance);
    if (mode_ != Mode::cubic) return std::max(1 - distance, 0.0);
    if (distance <= 1)
      return ((((cubic_ + 2) * distance) - (cubic_ + 3)) * distance * distance) + 1;
    return distance < 2 ? cubic_ * (distance - 1) * (distance - 2) * (distance - 2) : 0;
  }

  Stretch stretch_;
  Mode mode_;
  Coordinates coordinates_;
  Rounding rounding_;
  double cubic_;
  bool excludes_outside_;
  double narrowing_ = 1;
  double input_ = 0;
  double output_ = 0;
  double exact_output_ = 0;  // Before rounding.
};

// ONNX Runtime truncates what it interpolates linearly without antialiasing, and rounds the rest.
Id as_integers(Builder& b, Id x, DType dtype, bool truncates) {
  // A whole number must not lose one because its weights add up to just under 1.
  constexpr float kJustOverOne = 1 + (4 * std::numeric_limits<float>::epsilon());
  x = truncates ? b.map("multiply", {x, b.scalar(kJustOverOne)}) : b.map("round_to_even", {x});
  const bool has_sign = dtype >= DType::int8 && dtype <= DType::int64;
  const float end = std::ldexp(1.0F, (8 * static_cast<int>(size_of(dtype))) - (has_sign ? 1 : 0));
  return b.cast(
      b.map("clip", {x, b.scalar(has_sign ? -end : 0), b.scalar(std::nextafter(end, 0.0F))}),
      dtype);
}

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
  Dims whole = b.shape(x);
  for (const Stretch& stretch : stretches) whole[stretch.axis] = stretch.output;
  require_within_limits(whole);  // Before the first axis's tables.
  const float outside = call.real("extrapolation_value", 0);
  const DType dtype = b.dtype(x);
  const std::string mode = call.text("mode", "nearest");
  const bool only_picks = !is_storage(dtype) && mode == "nearest";
  std::optional<Id> fill;
  if (coordinates == "tf_crop_and_resize") fill = b.scalar(outside);
  for (const Stretch& stretch : stretches) {
    const Interpolation interpolation(call, stretch, is_old);
    if (interpolation.is_identity()) continue;
    const auto sized = [interpolation](const Shape& extents) {
      Interpolation copy = interpolation;
      copy.set_extents(extents[0], extents[1]);
      return copy;
    };
    const auto nearest = [sized](const Shape& extents, std::int64_t result) {
      Builder::Tap tap;
      sized(extents)(result, {&tap, 1});
      return tap.first;
    };
    const Dims extents{stretch.input, stretch.output};
    x = only_picks ? rearranged(b, x, {stretch.axis}, fill, stretch.output, extents, nearest)
                   : b.resample(as_reals(b, x),
                                {.axis = stretch.axis,
                                 .fill = {word_of(outside), DType::float32},
                                 .repeats = interpolation.repeats()},
                                stretch.output, interpolation.taps(), extents, sized);
  }
  if (b.dtype(x) == dtype || is_float(dtype)) return {x};
  return {as_integers(b, x, dtype, mode == "linear" && call.integer("antialias", 0) == 0)};
}

}  // namespace

Family resizing_operators() {
  static const std::string attributes = fmt::format(
      "antialias axes cubic_coeff_a exclude_outside extrapolation_value "
      "keep_aspect_ratio_policy=stretch|not_larger|not_smaller mode={} nearest_mode={} "
      "coordinate_transformation_mode={}",
      kModes, kRoundings, kCoordinates);
  return {{.type = "Resize", .lower = lower_resize, .attributes = attributes},
          {.type = "Upsample",
           .lower = lower_resize,
           .attributes = "mode=nearest|linear scales",
           .last_opset = 10}};
}

}  // namespace sporkle::model
