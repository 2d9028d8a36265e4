#include "onnx/operators/fourier.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "core/math.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

/// A pass takes as many products as its radix. Past this, three longer transforms are quicker.
constexpr std::int64_t kLargestRadix = 127;

// The last may be what is left when no smaller one divides it.
Shape radices_of(std::int64_t length) {
  Shape radices;
  const auto take = [&](std::int64_t radix) {
    for (; length > 1 && length % radix == 0; length /= radix) radices.push_back(radix);
  };
  take(4);
  for (std::int64_t radix = 2; radix <= kLargestRadix; ++radix) take(radix);
  if (length > 1 || radices.empty()) radices.push_back(length);
  return radices;
}

// So many parts of a turn, exactly at each quarter.
std::complex<double> root_of_unity(std::int64_t parts, std::int64_t whole, int sense) {
  parts %= whole;
  const std::complex<double> root =
      std::polar(1.0, sense * 2 * std::numbers::pi * as_double(parts) / as_double(whole));
  if (4 * parts % whole != 0) return root;
  return {std::round(root.real()), std::round(root.imag())};
}

// [length, 2], of the function's values.
Id complex_table(Builder& b, const Dim& entries, const Dim& period, DType dtype,
                 const std::function<std::complex<double>(std::int64_t, const Shape&)>& at) {
  const auto make = [at, dtype](const Shape& sizes) {
    std::vector<std::complex<double>> values(static_cast<std::size_t>(sizes[0]));
    for (std::int64_t index = 0; std::complex<double>& value : values) value = at(index++, sizes);
    std::vector<Array> parts;
    parts.emplace_back(ArrayView(values.data(), DType::float64, {sizes[0], 2}), dtype);
    return parts;
  };
  return b.tabulate({{{entries, 2}, dtype}}, {entries, period}, make).front();
}

Id by_stockham(Builder& b, Id planes, int sense) {
  const Dims shape = b.shape(planes);
  const Dim& length = shape[1];
  const Dim passes = opaque("passes of a transform", {length},
                            [](Word count, Word, Word) { return std::ssize(radices_of(count)); });
  const auto make_plan = [](const Shape& sizes) {
    Shape steps;
    for (std::int64_t apart = sizes[0]; const std::int64_t radix : radices_of(sizes[0]))
      steps.insert(steps.end(), {radix, apart /= radix});
    std::vector<Array> parts;
    parts.push_back(converted(ArrayView(steps, {std::ssize(steps) / 2, 2}), DType::int32));
    return parts;
  };
  const Id plan = b.tabulate({{{passes, 2}, DType::int32}}, {length}, make_plan).front();
  const Id roots =
      complex_table(b, length, 0, DType::float32, [sense](std::int64_t index, const Shape& sizes) {
        return root_of_unity(index, sizes[0], sense);
      });
  const Launch how{.kernel = "fourier",
                   .scalars = {shape[2], length, passes},
                   .passes = passes,
                   .trips = kLargestRadix};
  return b.launch(how, {planes, plan, roots}, {{shape, DType::float32}, {shape, DType::float32}})
      .front();
}

// Both are planes, and are broadcast.
Id complex_product(Builder& b, Id left, Id right) {
  const auto part = [&](std::int64_t of_left, std::int64_t of_right) {
    return b.map("multiply", {b.slice(left, 0, of_left, 1), b.slice(right, 0, of_right, 1)});
  };
  return b.concat(
      {b.map("subtract", {part(0, 0), part(1, 1)}), b.map("add", {part(0, 1), part(1, 0)})}, 0);
}

// The kernel's passes, spelled out for float64.
Id by_sums(Builder& b, Id planes, int sense) {
  const Dims shape = b.shape(planes);
  std::int64_t done = 1;
  Dim rest = shape[1] * shape[2];
  for (const std::int64_t radix : radices_of(guard_value(shape[1]))) {
    const Id roots = complex_table(
        b, radix * done * radix, 0, DType::float64, [=](std::int64_t index, const Shape&) {
          return root_of_unity(index / radix * (index % radix), radix * done, sense);
        });
    rest = rest / radix;
    const Id terms =
        complex_product(b, b.reshape(planes, {2, 1, done, radix, rest}),
                        b.reshape(b.transpose(roots, {1, 0}), {2, radix, done, radix, 1}));
    planes = b.reduce(terms, {{3}});
    done *= radix;
  }
  return b.reshape(planes, shape);
}

// As a convolution with a chirp, whose length may be a power of two.
Id by_bluestein(Builder& b, Id planes, int sense) {
  const Dim length = b.shape(planes)[1];
  const Dim padded = opaque("length of a chirp", {length}, [](Word count, Word, Word) {
    return static_cast<Word>(
        std::bit_ceil(2 * static_cast<std::uint64_t>(std::clamp<Word>(count, 1, INT32_MAX))));
  });
  const DType dtype = b.dtype(planes) == DType::float64 ? DType::float64 : DType::float32;
  // It goes both ways from its first element, as a circular convolution needs.
  const auto chirp = [&](int sign) {
    const Id table =
        complex_table(b, padded, length, dtype, [sign](std::int64_t index, const Shape& sizes) {
          const std::int64_t distance = std::min(index, sizes[0] - index);
          return distance < sizes[1] ? root_of_unity(distance * distance, 2 * sizes[1], sign) : 0;
        });
    return b.reshape(b.transpose(table, {1, 0}), {2, padded, 1});
  };
  const Id turns = b.slice(chirp(sense), 1, 0, length);
  const Id spectrum =
      fourier_transform(b, with_length(b, complex_product(b, planes, turns), 1, padded), -1);
  const Id filter =
      b.map("divide", {fourier_transform(b, chirp(-sense), -1), b.integer(padded, dtype)});
  const Id convolved = fourier_transform(b, complex_product(b, spectrum, filter), 1);
  return complex_product(b, b.slice(convolved, 1, 0, length), turns);
}

}  // namespace

Id fourier_transform(Builder& b, Id planes, int sense) {
  const Dim last_radix = opaque("last radix", {b.shape(planes)[1]},
                                [](Word count, Word, Word) { return radices_of(count).back(); });
  if (guard_less(kLargestRadix, last_radix)) return by_bluestein(b, planes, sense);
  return b.dtype(planes) == DType::float64 ? by_sums(b, planes, sense)
                                           : by_stockham(b, planes, sense);
}

Id with_length(Builder& b, Id x, std::size_t axis, const Dim& length) {
  return guard_less(b.shape(x)[axis], length) ? lengthened(b, x, axis, length)
                                              : b.slice(x, axis, 0, length);
}

}  // namespace sporkle::model
