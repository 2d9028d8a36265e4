// Products and convolutions of codes. Those that do not suit an integer layer run on the float32
// kernels, which are exact on whole numbers while every sum stays within 2^24. A longer sum is cut
// into pieces, which are added as int32.
#include <algorithm>

#include "core/elements.hpp"
#include "onnx/operators/integer_layers.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/quantisation.hpp"

namespace sporkle::model {
namespace {

/// Codes less their zero point, as float32.
struct Centred {
  Id values;
  std::int64_t largest;  ///< No magnitude is above it.
};

// A zero point is one number, a list along the axis, or a tensor that is broadcast.
Centred centred(Builder& b, Id codes, std::optional<Id> zero, std::int64_t axis) {
  if (size_of(b.dtype(codes)) != 1 || (zero && b.dtype(*zero) != b.dtype(codes)))
    fail("its codes and their zero point must both be int8 or both uint8; got {} and {}",
         to_string(b.dtype(codes)), to_string(b.dtype(zero.value_or(codes))));
  const CodeType type = CodeType::of(b.dtype(codes));
  const auto is_nought = [](const Element& each) { return each.word == 0; };
  const bool is_plain =
      !zero || (b.is_known(*zero) && std::ranges::all_of(b.elements(*zero), is_nought));
  const std::int64_t largest =
      is_plain ? std::max(type.most(), -type.least()) : type.most() - type.least();
  if (!zero || b.rank(*zero) <= 1)
    return {.values = dequantize(b, codes, {.zero = zero, .axis = axis}), .largest = largest};
  const Id offsets = b.cast(within_shape(b, *zero, "zero point", b.shape(codes)), DType::float32);
  return {.values = b.map("subtract", {dequantize(b, codes, {}), offsets}), .largest = largest};
}

std::int64_t most_exact_terms(const Centred& left, const Centred& right) {
  return (std::int64_t{1} << 24) / (left.largest * right.largest);
}

Id exact_layer(Builder& b, std::string_view type, Id x, Id weights,
               const onnx::Attributes& attributes = {}) {
  b.set_exact(true);
  const Id sums = apply(b, type, {x, weights}, attributes).front();
  b.set_exact(false);
  return b.cast(sums, DType::int32);
}

Id sum_of_pieces(Builder& b, Id pieces, std::size_t axis) {
  return join_with_next(b, b.reduce(pieces, {{axis}}), axis);
}

// As MatMul, in int32.
Id integer_product(Builder& b, const Centred& left, const Centred& right) {
  const Dims a = b.shape(left.values);
  const Dims c = b.shape(right.values);
  const std::int64_t most = most_exact_terms(left, right);
  if (a.empty() || c.empty() || !guard_less(most, a.back()) ||
      !guard_equal(a.back(), c[c.size() - std::min<std::size_t>(c.size(), 2)]))
    return exact_layer(b, "MatMul", left.values, right.values);

  const Dim piece_count = divide_up(a.back(), most);
  const Dim piece_length = divide_up(a.back(), piece_count);
  // Against one matrix, all of the left's rows make one too.
  const bool is_flat = c.size() <= 2 || a.size() == 1;
  const Dims rows(a.begin(), a.end() - 1);
  const Id x = is_flat ? b.reshape(left.values, {product_of(rows), a.back()}) : left.values;
  const Id y = c.size() == 1 ? b.reshape(right.values, {c[0], 1}) : right.values;
  Axes order = axes_from(0, b.rank(x) + 1);
  std::swap(order.end()[-3], order.end()[-2]);
  const Id pieces = exact_layer(
      b, "MatMul", b.transpose(split_axis(b, x, b.rank(x) - 1, piece_count, piece_length), order),
      split_axis(b, y, b.rank(y) - 2, piece_count, piece_length));
  const Id sums = sum_of_pieces(b, pieces, b.rank(pieces) - 3);
  if (!is_flat) return sums;
  Dims shape = c.size() > 2 ? Dims(c.begin(), c.end() - 2) : rows;
  if (c.size() > 1) shape.push_back(c.back());
  return b.reshape(sums, shape);
}

// Each piece of a group's channels becomes a group. If even one channel has too many taps, each
// share of those gets filters of its own, which are zero elsewhere.
Id integer_convolution(Builder& b, const Call& call, const Centred& image, const Centred& filters) {
  onnx::Attributes attributes = window_attributes(call);
  Dims x = b.shape(image.values);
  Dims w = dims_of(guard_values(b.shape(filters.values)));
  const std::int64_t groups = call.integer("group", 1);
  if (w.size() < 3 || x.size() != w.size() || groups < 1 || w[0].hint() % groups != 0 ||
      !guard_equal(x[1], w[1] * groups))
    fail("the input {} and the weights {} do not suit {} groups", format_dims(x), format_dims(w),
         groups);
  const std::int64_t most = most_exact_terms(image, filters);
  const Dim taps = product_of({w.begin() + 2, w.end()});
  if ((w[1] * taps).hint() <= most)
    return exact_layer(b, "Conv", image.values, filters.values, attributes);

  const Dim count = divide_up(w[1], max(most / taps, 1));
  const Dim channels = divide_up(w[1], count);
  const Dim shares = divide_up(taps, most);
  const Dim outputs = w[0];
  const Dim pixels = product_of({x.begin() + 2, x.end()});
  const Id inputs =
      lengthened(b, b.reshape(image.values, {x[0], groups, w[1], pixels}), 2, count * channels);
  Id weights = split_axis(b, b.reshape(filters.values, {groups, 1, outputs / groups, w[1], taps}),
                          3, count, channels);
  weights = b.transpose(weights, {0, 3, 1, 2, 4, 5});
  if (shares != 1) {
    const Id owners = b.map("divide", {b.iota(taps), whole_number(b, most)});
    const Id is_own = b.map("equal", {owners, b.iota(shares, 0, 4)}, DType::boolean);
    weights = b.map("choose", {is_own, weights, b.scalar(0)}, DType::float32);
  }
  x[1] = groups * count * channels;
  w[0] = outputs * count * shares;
  w[1] = channels;
  attributes["group"] = Shape{groups * count.hint()};
  const Id pieces = exact_layer(b, "Conv", b.reshape(inputs, x), b.reshape(weights, w), attributes);
  const Id by_group = split_axis(b, pieces, 1, groups, w[0] / groups);
  const Id by_piece = split_axis(b, by_group, 2, count * shares, outputs / groups);
  return join_with_next(b, sum_of_pieces(b, by_piece, 2), 1);
}

// The zero points of a product's left operand go by rows, and those of its right by columns.
Id product_of_codes(Builder& b, Id left, std::optional<Id> left_zero, Id right,
                    std::optional<Id> right_zero) {
  if (b.rank(right) == 2) {
    if (const auto sums =
            multiply_codes(b, {left, left_zero}, {transposed_matrices(b, right), right_zero}))
      return *sums;
  }
  const Centred rows = centred(b, left, left_zero, -2);
  return integer_product(b, rows, centred(b, right, right_zero, -1));
}

Id convolution_of_codes(Builder& b, const Call& call, Id x, std::optional<Id> x_zero, Id weights,
                        std::optional<Id> weights_zero) {
  if (const auto sums = convolve_codes(b, call, {x, x_zero}, {weights, weights_zero})) return *sums;
  const Centred image = centred(b, x, x_zero ? b.reshape(*x_zero, {}) : x_zero, 1);
  return integer_convolution(b, call, image, centred(b, weights, weights_zero, 0));
}

// A list of the left operand's scales goes by rows.
Id joint_scale(Builder& b, Id left, Id right) {
  const Dims rows = b.shape(left);
  if (rows.size() == 1) left = b.reshape(left, rows[0] == 1 ? Dims() : Dims{rows[0], 1});
  return b.map("multiply", {with_reals(b, left, "scale"), with_reals(b, right, "scale")});
}

Id scaled_sums(Builder& b, Id sums, Id scale) {
  if (product_of(b.shape(scale)) == 1) scale = b.reshape(scale, {});
  return b.map("multiply",
               {b.cast(sums, DType::float32), within_shape(b, scale, "scale", b.shape(sums))});
}

// The scales make one factor, so that a sum is rounded once before it becomes a code.
Id requantized(Builder& b, Id sums, Id scale, const Quantisation& output, DType otherwise) {
  const Id factor = b.map("divide", {scale, b.reshape(engaged(output.scale), {})});
  const std::optional<Id> zero = output.zero ? b.reshape(*output.zero, {}) : output.zero;
  return quantize(b, scaled_sums(b, sums, factor),
                  {.zero = zero, .type = CodeType::of(zero ? b.dtype(*zero) : otherwise)});
}

Outputs lower_matmul_integer(Builder& b, const Call& call) {
  return {product_of_codes(b, call.input(0), call.optional_input(2), call.input(1),
                           call.optional_input(3))};
}

Outputs lower_conv_integer(Builder& b, const Call& call) {
  return {convolution_of_codes(b, call, call.input(0), call.optional_input(2), call.input(1),
                               call.optional_input(3))};
}

Outputs lower_qlinear_matmul(Builder& b, const Call& call) {
  const Id sums = product_of_codes(b, call.input(0), call.optional_input(2), call.input(3),
                                   call.optional_input(5));
  return {requantized(b, sums, joint_scale(b, call.input(1), call.input(4)),
                      Quantisation::at(call, 6), b.dtype(call.input(0)))};
}

Outputs lower_qlinear_conv(Builder& b, const Call& call) {
  const auto convolve = [&](Id x) {
    Id sums = convolution_of_codes(b, call, x, call.optional_input(2), call.input(3),
                                   call.optional_input(5));
    const auto by_filter = [&](Id list, std::string_view name) {
      Dims shape(b.rank(sums) - 1, 1);
      shape.front() = b.shape(sums)[1];
      return b.reshape(b.expand(within_shape(b, list, name, {shape.front()}), {shape.front()}),
                       shape);
    };
    if (const std::optional<Id> bias = call.optional_input(8))
      sums = plus(b, sums, by_filter(b.cast(with_integers(b, *bias, "B"), DType::int32), "B"));
    const Id scale =
        joint_scale(b, b.reshape(call.input(1), {}), by_filter(call.input(4), "w_scale"));
    return requantized(b, sums, scale, Quantisation::at(call, 6), b.dtype(x));
  };
  return {with_channels_first(b, call.input(0), call.integer("channels_last", 0) != 0, convolve)};
}

Outputs lower_qgemm(Builder& b, const Call& call) {
  const auto operand = [&](std::size_t input, std::string_view flag) {
    const Id matrix = with_rank(b, call.input(input), "matrices", 2);
    return call.integer(flag, 0) != 0 ? transposed_matrices(b, matrix) : matrix;
  };
  const Id left = operand(0, "transA");
  Id sums = product_of_codes(b, left, call.optional_input(2), operand(3, "transB"),
                             call.optional_input(5));
  if (const std::optional<Id> bias = call.optional_input(6)) {
    within_shape(b, with_integers(b, *bias, "C"), "C", b.shape(sums));
    sums = plus(b, sums, b.cast(*bias, DType::int32));
  }
  const Id scale =
      joint_scale(b, times_number(b, call.input(1), call.real("alpha", 1)), call.input(4));
  const Quantisation output{.scale = call.optional_input(7), .zero = call.optional_input(8)};
  return {output.scale ? requantized(b, sums, scale, output, b.dtype(call.input(0)))
                       : scaled_sums(b, sums, scale)};
}

Id real_product(Builder& b, const Quantised& left, const Quantised& right, std::optional<Id> bias) {
  const Id sums = product_of_codes(b, left.codes, left.how.zero, right.codes, right.how.zero);
  const Id scale = joint_scale(b, engaged(left.how.scale), engaged(right.how.scale));
  if (bias) within_shape(b, *bias, "bias", b.shape(sums));
  return plus(b, scaled_sums(b, sums, scale), bias);
}

Outputs lower_matmul_integer_to_float(Builder& b, const Call& call) {
  const auto operand = [&](std::size_t side) {
    return Quantised{.codes = call.input(side),
                     .how = {.scale = call.input(2 + side), .zero = call.optional_input(4 + side)}};
  };
  const Id product = real_product(b, operand(0), operand(1), call.optional_input(6));
  return {b.narrow(product, b.dtype(call.input(2)))};
}

Outputs lower_dynamic_quantize_matmul(Builder& b, const Call& call) {
  return {real_product(b, quantize_dynamically(b, call.input(0)),
                       {.codes = call.input(1), .how = Quantisation::at(call, 2)},
                       call.optional_input(4))};
}

}  // namespace

Family integer_products_operators() {
  using enum Operator::Gives;
  static const std::string windows =
      "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides";
  static const std::string any_layout = windows + " channels_last=0|1";
  return {
      {"MatMulInteger", lower_matmul_integer, "", stated},
      {"ConvInteger", lower_conv_integer, windows, stated},
      {"QLinearMatMul", lower_qlinear_matmul, "", stated},
      {"QLinearConv", lower_qlinear_conv, windows, stated},
      {"com.microsoft.QLinearConv", lower_qlinear_conv, any_layout, stated},
      {"com.microsoft.QGemm", lower_qgemm, "alpha transA transB", stated},
      {"com.microsoft.MatMulIntegerToFloat", lower_matmul_integer_to_float, "", stated},
      {"com.microsoft.DynamicQuantizeMatMul", lower_dynamic_quantize_matmul},
  };
}

}  // namespace sporkle::model
