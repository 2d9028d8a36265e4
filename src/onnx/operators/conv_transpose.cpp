// ConvTranspose, as plain convolutions and a shuffle.
#include <algorithm>
#include <map>
#include <numeric>

#include "core/shape.hpp"
#include "onnx/operators/depth.hpp"
#include "onnx/operators/indexing.hpp"
#include "onnx/operators/windows.hpp"

namespace sporkle::model {
namespace {

// A transposed convolution of stride s is s plain ones, whose outputs are interleaved: the phase r
// makes the outputs q * s + r. These are its phases along one axis. None is filled up with zero
// taps, which would spread a NaN.
struct Phases {
  /// Neighbouring phases that read the same inputs, and so share one plain convolution.
  struct Run {
    std::int64_t taps;
    std::int64_t delay;  ///< The newest input that the output q reads is q - delay.
    Shape first_taps{};  ///< For each phase, the original tap that meets that input.
  };

  explicit Phases(const Window& window)
      : of(window),
        tap_step(of.stride / std::gcd(of.stride, of.dilation)),
        dilation(of.dilation / std::gcd(of.stride, of.dilation)),
        first(guard_value(of.pad_before) / of.stride),
        outputs(((of.pad_before + of.output - 1) / of.stride) - first + 1) {
    std::map<std::int64_t, std::int64_t> first_taps;
    for (std::int64_t tap = 0; tap < std::min(of.kernel, tap_step); ++tap)
      first_taps[tap * of.dilation % of.stride] = tap;
    for (const auto& [phase, tap] : first_taps) {
      const Run run{ceil_div(of.kernel - tap, tap_step), tap * of.dilation / of.stride};
      if (runs.empty() || runs.back().taps != run.taps || runs.back().delay != run.delay)
        runs.push_back(run);
      runs.back().first_taps.push_back(tap);
      places.emplace(phase, std::ssize(places));
    }
  }

  /// The padding of a run's plain convolution. Where it is negative, outputs are left out.
  [[nodiscard]] std::array<std::int64_t, 2> padding(const Run& run) const {
    return {run.delay + ((run.taps - 1) * dilation) - first,
            guard_value(first + outputs - run.delay - of.input)};
  }
  [[nodiscard]] bool all_have_taps() const { return std::ssize(places) == of.stride; }

  /// The axis has the phases with taps. This adds the others, as zeros.
  Id with_gaps(Builder& b, Id x, std::size_t axis) const {
    const auto place_of = [known = places](const Shape& /*sizes*/, std::int64_t phase) {
      return known.contains(phase) ? known.at(phase) : -1;
    };
    return all_have_taps() ? x : rearranged(b, x, {axis}, b.scalar(0), of.stride, {}, place_of);
  }
  /// The outputs that are wanted, from an axis on which all the phases are interleaved.
  Id trimmed(Builder& b, Id x, std::size_t axis) const {
    return b.slice(x, axis, guard_value(of.pad_before) % of.stride, of.output);
  }

  Window of;
  std::int64_t tap_step;  ///< Between the original taps of one phase.
  std::int64_t dilation;  ///< Of the plain convolutions.
  std::int64_t first;     ///< The first q that is wanted.
  Dim outputs;            ///< How many are.
  std::vector<Run> runs;
  std::map<std::int64_t, std::int64_t> places;  ///< Of each phase that has taps, among those.
};

std::vector<Window> transposed_windows(const Builder& b, const Call& call) {
  const Dims shape = b.shape(call.input(0));
  const std::size_t dimensions = dimensions_of(shape);
  std::vector<Window> windows = stated_windows(call, shape, kernel_of(b, call));
  const Shape extra = per_axis(call, "output_padding", dimensions, 0);
  const Shape wanted = per_axis(call, "output_shape", dimensions, 1);
  const std::string auto_pad = call.text("auto_pad", "NOTSET");
  const bool has_wanted = call.attribute<Shape>("output_shape").has_value();
  for (std::size_t axis = 0; Window& window : windows) {
    const Dim whole = (window.stride * (window.input - 1)) + extra[axis] + window.reach();
    window.output = whole - window.pad_before - window.pad_after;
    if (has_wanted || auto_pad.starts_with("SAME")) {
      window.output = has_wanted ? Dim(wanted[axis]) : window.input * window.stride;
      share_padding(window, whole - window.output, auto_pad);
    }
    require_list("output's extent, before and after padding", {whole, window.output}, 2, 1);
    ++axis;
  }
  return windows;
}

// One run along each axis. The weights are [groups, C, K, R, S], and the bias [groups, 1, K]. The
// result's channels are [groups, y's phases, x's phases, K].
Id convolve_phases(Builder& b, Id image, Id weights, std::optional<Id> bias,
                   const std::array<Phases, 2>& phases, const std::array<Phases::Run, 2>& runs) {
  const Shape own = guard_values(b.shape(weights));
  std::array<std::array<std::int64_t, 2>, 2> pads{};
  for (const std::size_t axis : {0U, 1U}) {
    const Phases::Run& run = runs.at(axis);
    pads.at(axis) = phases.at(axis).padding(run);
    const auto tap_of = [run, step = phases.at(axis).tap_step](const Shape& /*sizes*/,
                                                               std::int64_t at) {
      return run.first_taps[static_cast<std::size_t>(at / run.taps)] +
             ((run.taps - 1 - (at % run.taps)) * step);
    };
    weights = rearranged(b, weights, {3 + axis}, std::nullopt,
                         std::ssize(run.first_taps) * run.taps, {}, tap_of);
  }
  const auto& [y, x] = runs;
  const std::int64_t rows = std::ssize(y.first_taps);
  const std::int64_t columns = std::ssize(x.first_taps);
  weights = b.reshape(weights, {own[0], own[1], own[2], rows, y.taps, columns, x.taps});
  weights = b.transpose(weights, {0, 3, 5, 2, 1, 4, 6});
  const Dims all{own[0], rows * columns, own[2]};
  weights = b.reshape(weights, {product_of(all), own[1], y.taps, x.taps});
  if (bias) bias = b.reshape(b.expand(*bias, all), {product_of(all)});

  const auto positive = [](std::int64_t pad) { return std::max<std::int64_t>(pad, 0); };
  const auto window = [&](std::size_t axis) {
    return Window{.dilation = phases.at(axis).dilation,
                  .pad_before = positive(pads.at(axis)[0]),
                  .pad_after = positive(pads.at(axis)[1])};
  };
  Id result = b.convolve(image, weights, bias, {.y = window(0), .x = window(1), .groups = own[0]});
  for (const std::size_t axis : {0U, 1U})
    result = b.slice(result, 2 + axis, positive(-pads.at(axis)[0]), phases.at(axis).outputs);
  return result;
}

// The results of all the runs, interleaved. A phase with no taps is zero.
Id interleave_phases(Builder& b, Id image, Id weights, std::optional<Id> bias,
                     const std::array<Phases, 2>& phases) {
  const Phases& y = phases[0];
  const Phases& x = phases[1];
  if (y.of.stride == 1 && x.of.stride == 1)
    return convolve_phases(b, image, weights, bias, phases, {y.runs[0], x.runs[0]});
  const Dim batch = b.shape(image)[0];
  const Dim groups = b.shape(weights)[0];
  const Dim filters = b.shape(weights)[2];
  const auto by_phase = [&](Id values, const Dim& rows, const Dim& columns) {
    return b.reshape(values, {batch, groups, rows, columns, filters, y.outputs, x.outputs});
  };
  std::vector<Id> parts;
  for (const Phases::Run& rows : y.runs) {
    std::vector<Id> blocks;
    blocks.reserve(x.runs.size());
    for (const Phases::Run& columns : x.runs) {
      blocks.push_back(by_phase(convolve_phases(b, image, weights, bias, phases, {rows, columns}),
                                std::ssize(rows.first_taps), std::ssize(columns.first_taps)));
    }
    const std::int64_t step = blocks.size() == 1 ? std::ssize(rows.first_taps) : 1;
    for (std::int64_t row = 0; row < std::ssize(rows.first_taps); row += step) {
      for (const Id block : blocks)
        parts.push_back(by_phase(b.slice(block, 2, row, step), 1, step * b.shape(block)[3]));
    }
  }
  Id result = by_phase(b.concat(parts, 3), std::ssize(y.places), std::ssize(x.places));
  result = x.with_gaps(b, y.with_gaps(b, result, 2), 3);
  return b.reshape(b.transpose(result, {0, 1, 4, 5, 2, 6, 3}),
                   {batch, groups * filters, y.outputs * y.of.stride, x.outputs * x.of.stride});
}

// The weights of these three are [groups, C, K, ...], and the bias is a list.
Id spread_planes(Builder& b, Id input, Id weights, std::optional<Id> bias,
                 std::span<const Window> windows) {
  const std::array<Window, 2> plane = plane_of(windows);
  const std::array phases{Phases(plane[0]), Phases(plane[1])};
  const auto& [y, x] = phases;
  const Dims own = b.shape(weights);
  weights = b.reshape(weights, {own[0], own[1], own[2], y.of.kernel, x.of.kernel});
  if (bias) bias = b.reshape(*bias, {own[0], 1, own[2]});
  const bool has_gaps = !y.all_have_taps() || !x.all_have_taps();
  Id result =
      interleave_phases(b, as_image(b, input), weights, has_gaps ? std::nullopt : bias, phases);
  result = x.trimmed(b, y.trimmed(b, result, 2), 3);
  if (bias && has_gaps) result = b.map("add", {result, b.reshape(*bias, {own[0] * own[2], 1, 1})});
  return from_image(b, result, b.rank(input));
}

Id spread(Builder& b, Id input, Id weights, std::optional<Id> bias,
          std::span<const Window> windows);

// One phase along the depth, which is a plain convolution there.
Id spread_phase(Builder& b, Id input, Id weights, std::span<const Window> windows,
                const Phases& depth, const Phases::Run& run, std::int64_t first_tap) {
  const Window plain{.input = depth.of.input,
                     .output = depth.outputs,
                     .kernel = run.taps,
                     .dilation = depth.dilation,
                     .pad_before = depth.padding(run)[0]};
  const auto part = [&](Id planes, std::int64_t first, std::int64_t count) {
    const std::int64_t tap = first_tap + ((run.taps - 1 - first) * depth.tap_step);
    const Id own = taps_as_channels(b, b.slice(weights, 3, tap, count, -depth.tap_step), 3);
    return spread(b, planes, own, std::nullopt, windows.subspan(1));
  };
  return sum_over_depth(b, input, plain, b.shape(weights)[0].hint(), part);
}

Id spread(Builder& b, Id input, Id weights, std::optional<Id> bias,
          std::span<const Window> windows) {
  if (windows.size() <= 2) return spread_planes(b, input, weights, bias, windows);
  require_shallow(windows.front());
  const Phases depth(windows.front());
  Dims shape;
  std::vector<Id> parts;
  for (const Phases::Run& run : depth.runs) {
    for (const std::int64_t tap : run.first_taps) {
      const Id phase = spread_phase(b, input, weights, windows, depth, run, tap);
      shape = b.shape(phase);
      Dims apart = shape;
      apart.insert(apart.begin() + 3, 1);
      parts.push_back(b.reshape(phase, apart));
    }
  }
  shape[2] = shape[2] * depth.of.stride;
  const Id result =
      depth.trimmed(b, b.reshape(depth.with_gaps(b, b.concat(parts, 3), 3), shape), 2);
  Dims by_filter(shape.size() - 1, 1);
  by_filter[0] = shape[1];
  return bias ? b.map("add", {result, b.reshape(*bias, by_filter)}) : result;
}

Outputs lower_conv_transpose(Builder& b, const Call& call) {
  const Id input = call.input(0);
  const std::vector<Window> windows = transposed_windows(b, call);
  Shape given = guard_values(b.shape(call.input(1)));
  const std::int64_t groups = call.integer("group", 1);
  if (groups < 1 || given[0] % groups != 0 || !guard_equal(given[0], b.shape(input)[1])) {
    fail("the weights {} with group={} do not suit the input {}", format_shape(given), groups,
         format_dims(b.shape(input)));
  }
  given[0] /= groups;
  given.insert(given.begin(), groups);
  return {
      spread(b, input, b.reshape(call.input(1), dims_of(given)), call.optional_input(2), windows)};
}

}  // namespace

Family conv_transpose_operators() {
  return {{"ConvTranspose", lower_conv_transpose,
           "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides "
           "output_padding output_shape"}};
}

}  // namespace sporkle::model
