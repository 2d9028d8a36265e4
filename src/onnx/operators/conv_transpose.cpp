// ConvTranspose, as plain convolutions and a shuffle.
#include <algorithm>
#include <map>
#include <numeric>

#include "core/shape.hpp"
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

  Window of;
  std::int64_t tap_step;  ///< Between the original taps of one phase.
  std::int64_t dilation;  ///< Of the plain convolutions.
  std::int64_t first;     ///< The first q that is wanted.
  Dim outputs;            ///< How many are.
  std::vector<Run> runs;
  std::map<std::int64_t, std::int64_t> places;  ///< Of each phase that has taps, among those.
};

std::array<Phases, 2> phases_of(const Builder& b, const Call& call) {
  const Dims shape = b.shape(call.input(0));
  const std::size_t dimensions = shape.size() - 2;
  std::array<Window, 2> windows = stated_windows(call, shape, kernel_of(b, call));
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
  return {Phases(windows[0]), Phases(windows[1])};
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
    weights = b.rearrange(weights, {3 + axis}, std::ssize(run.first_taps) * run.taps, {}, tap_of);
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
  for (std::size_t axis = 2; const Phases& along : phases) {
    const auto place_of = [places = along.places](const Shape& /*sizes*/, std::int64_t phase) {
      return places.contains(phase) ? places.at(phase) : -1;
    };
    if (!along.all_have_taps()) result = b.rearrange(result, {axis}, along.of.stride, {}, place_of);
    ++axis;
  }
  return b.reshape(b.transpose(result, {0, 1, 4, 5, 2, 6, 3}),
                   {batch, groups * filters, y.outputs * y.of.stride, x.outputs * x.of.stride});
}

Outputs lower_conv_transpose(Builder& b, const Call& call) {
  const Id image = as_image(b, call.input(0));
  const std::array<Phases, 2> phases = phases_of(b, call);
  const auto& [y, x] = phases;
  const Shape given = guard_values(b.shape(as_image(b, call.input(1))));
  const std::int64_t groups = call.integer("group", 1);
  const std::int64_t filters = given[1];
  if (groups < 1 || given[0] % groups != 0 || !guard_equal(given[0], b.shape(image)[1])) {
    fail("the weights {} with group={} do not suit the input {}", format_shape(given), groups,
         format_dims(b.shape(image)));
  }
  const Id weights =
      b.reshape(call.input(1), {groups, given[0] / groups, filters, given[2], given[3]});
  std::optional<Id> bias = call.optional_input(2);
  if (bias) bias = b.reshape(*bias, {groups, 1, filters});

  const bool has_gaps = !y.all_have_taps() || !x.all_have_taps();
  Id result = interleave_phases(b, image, weights, has_gaps ? std::nullopt : bias, phases);
  for (std::size_t axis = 2; const Phases& along : phases)
    result = b.slice(result, axis++, guard_value(along.of.pad_before) % along.of.stride,
                     along.of.output);
  if (bias && has_gaps) result = b.map("add", {result, b.reshape(*bias, {groups * filters, 1, 1})});
  return {from_image(b, result, b.rank(call.input(0)))};
}

}  // namespace

Family conv_transpose_operators() {
  return {{"ConvTranspose", lower_conv_transpose,
           "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides "
           "output_padding output_shape"}};
}

}  // namespace sporkle::model
