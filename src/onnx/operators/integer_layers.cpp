// A layer sums codes that count from the middle of their type. With x and w as those, and a and b
// as their zero points, (x - a)(w - b) = xw - aw - b(x - a). The sum of w is a constant, and that
// of x - a is the result of one more filter, of ones.
#include "onnx/operators/integer_layers.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/math.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/windows.hpp"

namespace sporkle::model {
namespace {

constexpr std::int64_t kCodesInWord = linalg::Requantisation::kGrain;

std::int64_t middle_of(DType dtype) {
  return dtype == DType::uint8 ? 128 : 0;
}

// [F, C, height, width] becomes what conv::Problem describes, padded with zeros.
Constant with_channels_last(const Constant& filters, bool adds_ones) {
  const Shape& given = filters.shape();
  const Shape shape{round_up(given[0] + (adds_ones ? 1 : 0), kCodesInWord), given[2], given[3],
                    round_up(given[1], kCodesInWord)};
  const auto rearrange = [shape, adds_ones](const std::vector<Constant>& sources) {
    const Constant& source = sources.front();
    const std::int64_t channels = source.shape()[1];
    const std::int64_t taps = shape[1] * shape[2];
    const auto flip = static_cast<std::uint8_t>(middle_of(source.dtype()));
    Array result(shape, DType::int8);
    std::memset(result.data(), 0, static_cast<std::size_t>(result.size()));
    const auto* from = static_cast<const std::uint8_t*>(source.view().data());
    auto* to = static_cast<std::uint8_t*>(result.data());
    for (std::int64_t filter = 0; filter < source.shape()[0]; ++filter, from += channels * taps) {
      for (std::int64_t tap = 0; tap < taps; ++tap, to += shape[3]) {
        for (std::int64_t channel = 0; channel < channels; ++channel)
          to[channel] = from[(channel * taps) + tap] ^ flip;
      }
    }
    for (std::int64_t tap = 0; adds_ones && tap < taps; ++tap)
      std::fill_n(to + (tap * shape[3]), channels, 1);
    return result;
  };
  return Constant::derived(DType::int8, shape, adds_ones ? "codes and ones" : "codes", {filters},
                           rearrange);
}

Constant sums_of_filters(const Constant& filters) {
  const Shape shape{filters.shape()[0]};
  return Constant::derived(DType::int32, shape, "sums of codes", {filters},
                           [shape](const std::vector<Constant>& sources) {
                             Array sums(shape, DType::int32);
                             const std::int64_t terms = sources.front().size() / shape[0];
                             const auto* codes =
                                 static_cast<const std::int8_t*>(sources.front().view().data());
                             for (std::int32_t& sum : sums.values<std::int32_t>()) {
                               sum = std::accumulate(codes, codes + terms, 0);
                               codes += terms;
                             }
                             return sums;
                           });
}

bool is_padded(const Convolve& how) {
  return how.y.pad_before != 0 || how.y.pad_after != 0 || how.x.pad_before != 0 ||
         how.x.pad_after != 0;
}

bool has_one_element(const Builder& b, Id x) {
  return product_of(b.shape(x)) == 1;
}

// `filters` is [F, C, height, width].
bool suits_integers(const Builder& b, const Codes& x, const Codes& filters, const Convolve& how) {
  constexpr std::int64_t kMostTerms = 1 << 15;    // No sum can then pass int32's range.
  constexpr std::int64_t kMostWeights = 1 << 26;  // They fit in any device's buffer.
  for (const Codes& codes : {x, filters}) {
    if (!is_code(b.dtype(codes.values)) ||
        b.dtype(codes.zero.value_or(codes.values)) != b.dtype(codes.values))
      return false;
  }
  if (b.is_known(x.values) || !b.is_known(filters.values)) return false;
  const Dims shape = b.shape(filters.values);
  const std::int64_t weights = product_of(shape).hint();
  return weights > 0 && weights <= kMostWeights && weights / shape[0].hint() <= kMostTerms &&
         (!x.zero || (has_one_element(b, *x.zero) && (b.is_known(*x.zero) || !is_padded(how)))) &&
         (!filters.zero ||
          (b.is_known(*filters.zero) &&
           (has_one_element(b, *filters.zero) || b.shape(*filters.zero) == Dims{shape[0]}))) &&
         guard_equal(b.shape(x.values)[how.filter_axis(b.rank(x.values))], shape[1]);
}

// As int32, and less the middle of the codes' type.
Id zero_point_of(Builder& b, const Codes& codes) {
  const Id zero = codes.zero ? b.cast(*codes.zero, DType::int32) : whole_number(b, 0);
  return b.map("subtract", {zero, whole_number(b, middle_of(b.dtype(codes.values)))});
}

// A list with a number for each filter, or one for all, as it is broadcast to the layer's result.
Id by_filter(Builder& b, Id list, const Convolve& how) {
  const Dim count = product_of(b.shape(list));
  return b.reshape(list, how.is_product ? Dims{count} : Dims{count, 1, 1});
}

std::optional<Id> integer_layer(Builder& b, const Codes& x, const Codes& filters,
                                const Convolve& how) {
  if (!suits_integers(b, x, filters, how)) return std::nullopt;
  const std::size_t axis = how.filter_axis(b.rank(x.values));
  const Dim count = b.shape(filters.values)[0];
  const Id filter_zeros = zero_point_of(b, filters);
  const bool is_symmetric = std::ranges::all_of(b.elements(filter_zeros),
                                                [](const Element& each) { return each.word == 0; });
  const Constant weights = with_channels_last(b.known(filters.values), !is_symmetric);
  ConvolveCodes layer{.geometry = how, .form = {.input = b.dtype(x.values)}};
  if (x.zero && is_padded(how))
    layer.form.padding = static_cast<std::int32_t>(b.known(*x.zero).word(0));

  const Id offsets = b.map("multiply", {b.constant(sums_of_filters(weights)),
                                        b.map("negate", {b.reshape(zero_point_of(b, x), {})})});
  const Id all =
      plus(b, b.convolve(x.values, b.constant(weights), layer), by_filter(b, offsets, how));
  const Id sums = count == weights.shape()[0] ? all : b.slice(all, axis, 0, count);
  if (is_symmetric) return sums;
  const Id inputs = b.slice(all, axis, count, 1);
  return b.map("subtract", {sums, b.map("multiply", {inputs, by_filter(b, filter_zeros, how)})});
}

// Both operands' codes, if the weights have their scales along `axis`, or only one.
std::optional<std::array<Dequantised, 2>> codes_behind(const Builder& b, Id x, Id weights,
                                                       std::size_t axis) {
  const auto left = b.dequantised.find(x);
  const auto right = b.dequantised.find(weights);
  if (left == b.dequantised.end() || right == b.dequantised.end() || left->second.axis ||
      right->second.axis.value_or(axis) != axis)
    return std::nullopt;
  return std::array{left->second, right->second};
}

// [F] or a scalar.
Id scale_of_sums(Builder& b, const std::array<Dequantised, 2>& operands) {
  return b.map("multiply", {b.reshape(operands[0].scale, {}), operands[1].scale});
}

}  // namespace

std::optional<Id> convolve_codes(Builder& b, const Call& call, const Codes& image,
                                 const Codes& filters) {
  const std::size_t rank = b.rank(image.values);
  const Dims shape = b.shape(filters.values);
  if (rank < 3 || rank > 4 || shape.size() != rank || !are_constant(shape) ||
      call.integer("group", 1) != 1)
    return std::nullopt;
  const Shape kernel = hints_of({shape.begin() + 2, shape.end()});
  if (call.attribute<Shape>("kernel_shape").value_or(kernel) != kernel) return std::nullopt;
  const auto [y, x] = plane_of(sliding_windows(call, b.shape(image.values), kernel));
  const std::optional<Id> sums =
      integer_layer(b, {as_image(b, image.values), image.zero},
                    {as_image(b, filters.values), filters.zero}, {.y = y, .x = x});
  return sums ? std::optional(from_image(b, *sums, rank)) : std::nullopt;
}

std::optional<Id> multiply_codes(Builder& b, const Codes& x, const Codes& rows) {
  const Dims shape = b.shape(rows.values);
  if (shape.size() != 2 || b.rank(x.values) == 0) return std::nullopt;
  return integer_layer(b, x, {b.reshape(rows.values, {shape[0], shape[1], 1, 1}), rows.zero},
                       {.is_product = true});
}

std::optional<Id> convolve_dequantised(Builder& b, const Call& call) {
  const auto operands = codes_behind(b, call.input(0), call.input(1), 0);
  const std::optional<Id> bias = call.optional_input(2);
  if (!operands || (bias && b.shape(*bias) != Dims{b.shape(call.input(1))[0]})) return std::nullopt;
  const auto& [image, filters] = *operands;
  const auto sums =
      convolve_codes(b, call, {image.codes, image.zero}, {filters.codes, filters.zero});
  if (!sums) return std::nullopt;
  const auto along_filters = [&](Id list) {
    Dims shape(b.rank(*sums) - 1, 1);
    shape.front() = product_of(b.shape(list));
    return b.reshape(list, shape);
  };
  const Id reals = b.map(
      "multiply", {b.cast(*sums, DType::float32), along_filters(scale_of_sums(b, *operands))});
  return bias ? plus(b, reals, along_filters(*bias)) : reals;
}

std::optional<Id> multiply_dequantised(Builder& b, Id x, Id weights, bool are_rows) {
  const auto operands = codes_behind(b, x, weights, are_rows ? 0 : 1);
  if (!operands || b.rank(weights) != 2) return std::nullopt;
  const auto& [left, right] = *operands;
  const Id rows = are_rows ? right.codes : transposed_matrices(b, right.codes);
  const std::optional<Id> sums = multiply_codes(b, {left.codes, left.zero}, {rows, right.zero});
  if (!sums) return std::nullopt;
  return b.map("multiply", {b.cast(*sums, DType::float32), scale_of_sums(b, *operands)});
}

}  // namespace sporkle::model
