// Fourier transforms, and the windows and the filter bank that go with them.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/math.hpp"
#include "graph/view.hpp"
#include "onnx/operators/elementwise.hpp"
#include "onnx/operators/fourier.hpp"

namespace sporkle::model {
namespace {

struct Transform {
  std::size_t axis;
  Dim length;
  bool is_inverse = false;
  bool is_one_sided = false;  ///< The signal is real, so half of the spectrum tells all.
};

// The whole spectrum of a real signal, from its first half.
Id mirrored_spectrum(Builder& b, Id planes, const Dim& length) {
  const Dim half = (length / 2) + 1;
  planes = with_length(b, planes, 1, half);
  const Id others = b.slice(planes, 1, length - half, length - half, -1);
  const Id conjugates =
      b.concat({b.slice(others, 0, 0, 1), b.map("negate", {b.slice(others, 0, 1, 1)})}, 0);
  return b.concat({planes, conjugates}, 1);
}

// The last axis of `x` has a real part, and perhaps an imaginary one.
Id transformed(Builder& b, Id x, const Transform& how) {
  Dims shape = b.shape(x);
  if (how.axis + 1 == shape.size() || !guard_within(shape.back(), 1, 2))
    fail("the last axis must have the 1 or 2 parts of each number; got {}", format_dims(shape));
  if (!guard_within(how.length, 1, INT32_MAX))
    fail("its length must be from 1 to 2^31 - 1; got {}", how.length.hint());
  Axes others = row_major(shape.size() - 1);
  others.erase(others.begin() + static_cast<std::ptrdiff_t>(how.axis));
  const Dim signals = product_of(in_order(shape, others));
  Axes order{shape.size() - 1, how.axis};
  order.insert(order.end(), others.begin(), others.end());
  Id planes = b.reshape(b.transpose(x, order), {shape.back(), shape[how.axis], signals});

  const bool gives_reals = how.is_inverse && how.is_one_sided;
  shape.back() = gives_reals ? 1 : 2;
  shape[how.axis] = how.is_one_sided && !how.is_inverse ? (how.length / 2) + 1 : how.length;
  if (signals == 0) return b.expand(b.integer(0, b.dtype(x)), shape);
  planes = with_length(b, planes, 0, 2);
  planes = gives_reals ? mirrored_spectrum(b, planes, how.length)
                       : with_length(b, planes, 1, how.length);
  planes = fourier_transform(b, planes, how.is_inverse ? 1 : -1);
  planes = b.slice(b.slice(planes, 0, 0, shape.back()), 1, 0, shape[how.axis]);
  if (how.is_inverse) planes = b.map("divide", {planes, b.integer(how.length, b.dtype(planes))});

  Axes back(order.size());
  for (std::size_t place = 0; const std::size_t axis : order) back[axis] = place++;
  return b.transpose(b.reshape(planes, in_order(shape, order)), back);
}

Outputs lower_dft(Builder& b, const Call& call) {
  const Id x = real_input(b, call);
  const std::optional<Id> axis = call.optional_input(2);
  Transform how{.axis = axis_of(axis ? guard_value(size_in(b, *axis, "axis"))
                                     : call.integer("axis", call.opset < 20 ? 1 : -2),
                                b.rank(x)),
                .length = 0,
                .is_inverse = call.integer("inverse", 0) != 0,
                .is_one_sided = call.integer("onesided", 0) != 0};
  how.length = b.shape(x)[how.axis];
  if (how.is_inverse && how.is_one_sided) how.length = 2 * (how.length - 1);
  if (const std::optional<Id> length = call.optional_input(1))
    how.length = size_in(b, *length, "length");
  return {transformed(b, x, how)};
}

Outputs lower_stft(Builder& b, const Call& call) {
  Id x = real_input(b, call);
  // PyTorch leaves out a real signal's last axis.
  if (b.rank(x) == 2) x = b.reshape(x, {b.shape(x)[0], b.shape(x)[1], 1});
  if (b.rank(x) != 3) fail("its signal must have 3 axes; got {}", format_dims(b.shape(x)));
  const std::optional<Id> window = call.optional_input(2);
  Dim length = window ? product_of(b.shape(*window)) : b.shape(x)[1];
  if (const std::optional<Id> given = call.optional_input(3))
    length = size_in(b, *given, "frame length");
  const Dim step = size_in(b, call.input(1), "frame step");
  require_list("frame step and length", {step, length}, 2, 1);
  if (window && !guard_equal(b.shape(*window), {length}))
    fail("its window must have a frame's {} elements; got {}", length.hint(),
         format_dims(b.shape(*window)));
  x = b.frames(x, 1, length, guard_value(step));
  if (window) x = b.map("multiply", {x, b.reshape(*window, {length, 1})});
  return {transformed(
      b, x, {.axis = 2, .length = length, .is_one_sided = call.integer("onesided", 1) != 0})};
}

// A constant, less one cosine, plus another of twice the frequency.
Outputs cosine_window(Builder& b, const Call& call, const std::array<double, 3>& weights) {
  const Dim size = size_in(b, call.input(0), "size");
  require_list("size", {size}, 1, 0);
  const DType dtype = named_dtype(call, "output_datatype", DType::float32);
  const auto make = [weights, dtype,
                     is_periodic = call.integer("periodic", 1) != 0](const Shape& sizes) {
    std::vector<double> values(static_cast<std::size_t>(sizes[0]));
    const double step = 2 * std::numbers::pi / as_double(sizes[0] - (is_periodic ? 0 : 1));
    for (std::int64_t index = 0; double& value : values) {
      const double angle = step * as_double(index++);
      value = weights[0] - (weights[1] * std::cos(angle)) + (weights[2] * std::cos(2 * angle));
    }
    std::vector<Array> parts;
    parts.push_back(converted(ArrayView(values, sizes), dtype));
    return parts;
  };
  return b.tabulate({{{size}, dtype}}, {size}, make);
}

Outputs lower_hann(Builder& b, const Call& call) {
  return cosine_window(b, call, {0.5, 0.5, 0});
}

Outputs lower_hamming(Builder& b, const Call& call) {
  if (call.opset < 29) return cosine_window(b, call, {25.0 / 46, 21.0 / 46, 0});
  return cosine_window(b, call, {call.real("alpha", 0.54F), call.real("beta", 0.46F), 0});
}

Outputs lower_blackman(Builder& b, const Call& call) {
  return cosine_window(b, call, {0.42, 0.5, 0.08});
}

// Each filter is a triangle over three neighbours among points that are evenly spaced in mels.
Outputs lower_mel_weight_matrix(Builder& b, const Call& call) {
  const Shape sizes =
      guard_values({size_in(b, call.input(0), "number of bins"),
                    size_in(b, call.input(1), "length"), size_in(b, call.input(2), "sample rate")});
  require_list("number of bins, length and sample rate", dims_of(sizes), 3, 1);
  const auto hertz = [&](std::size_t input) {
    return b.known(b.reshape(call.input(input), {})).at(0);
  };
  const double lowest = hertz(3);
  const double highest = hertz(4);
  const std::int64_t filters = sizes[0];
  const std::int64_t bins = (sizes[1] / 2) + 1;
  const double bins_per_hertz = as_double(sizes[1] + 1) / as_double(sizes[2]);
  const bool are_in_order =
      lowest >= 0 && lowest <= highest && highest * bins_per_hertz < as_double(bins + 1);
  if (!are_in_order)
    fail("its edges must rise from 0 to half the sample rate at most; got {} and {}", lowest,
         highest);
  const auto bin_at = [&](std::int64_t point) {
    constexpr double kBreakHertz = 700;
    const double mels =
        std::lerp(std::log1p(lowest / kBreakHertz), std::log1p(highest / kBreakHertz),
                  as_double(point) / as_double(filters + 2));
    return std::min(static_cast<std::int64_t>(kBreakHertz * std::expm1(mels) * bins_per_hertz),
                    bins - 1);
  };
  const DType dtype = named_dtype(call, "output_datatype", DType::float32);
  return b.tabulate({{{bins, filters}, dtype}}, {}, [&](const Shape& /*sizes*/) {
    std::vector<double> weights(static_cast<std::size_t>(bins * filters));
    for (std::int64_t filter = 0; filter < filters; ++filter) {
      const std::int64_t peak = bin_at(filter + 1);
      for (std::int64_t bin = bin_at(filter); bin <= bin_at(filter + 2); ++bin) {
        const std::int64_t foot = bin_at(bin < peak ? filter : filter + 2);
        weights[static_cast<std::size_t>((bin * filters) + filter)] =
            bin == peak ? 1 : std::abs(as_double(bin - foot) / as_double(peak - foot));
      }
    }
    std::vector<Array> parts;
    parts.push_back(converted(ArrayView(weights, {bins, filters}), dtype));
    return parts;
  });
}

}  // namespace

Family spectra_operators() {
  using enum Operator::Gives;
  return {
      {"DFT", lower_dft, "axis inverse onesided"},
      {"STFT", lower_stft, "onesided"},
      {"HannWindow", lower_hann, "output_datatype periodic", stated},
      {"HammingWindow", lower_hamming, "output_datatype periodic alpha beta", stated},
      {"BlackmanWindow", lower_blackman, "output_datatype periodic", stated},
      {"MelWeightMatrix", lower_mel_weight_matrix, "output_datatype", stated},
  };
}

}  // namespace sporkle::model
