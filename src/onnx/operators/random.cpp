// The random operators. Each element's bits depend only on the seed, its place and the call's
// number, so a seeded model gives the same values on every device, and new ones in each call.
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "core/elements.hpp"
#include "onnx/operators/elementwise.hpp"

namespace sporkle::model {
namespace {

std::int64_t fresh_seed() {
  std::random_device source;
  return std::uniform_int_distribution<std::int64_t>()(source);
}

std::int64_t real_seed(const Call& call) {
  return call.attribute<std::vector<float>>("seed") ? word_of(call.real("seed", 0)) : fresh_seed();
}

/// A node's 64 random bits for each element of a shape, and the variates that are made of them.
class RandomBits {
 public:
  RandomBits(Builder& builder, std::int64_t seed, const Dims& shape) : b_(builder) {
    const auto key = std::bit_cast<std::array<std::int32_t, 2>>(seed);
    const Launch how{.kernel = "random_bits",
                     .scalars = {product_of(shape), Dim(key[0]), Dim(key[1])}};
    bits_ = b_.launch(how, {b_.call_number()}, {{shape, DType::uint64}}).front();
  }

  /// From zero to under 1, in steps that the dtype holds, so that no value rounds up to 1.
  Id uniform(DType dtype) {
    if (dtype == DType::float64) return fraction(bits_, 53, dtype);
    if (dtype == DType::float32) return fraction(bits_, 24, dtype);
    return fraction(bits_, dtype == DType::float16 ? 11 : 8, DType::float32);
  }

  /// Of mean 1, as float32. It is positive and finite, and is finest near zero.
  Id exponential() {
    return b_.map("negate", {b_.map("log1p", {b_.map("negate", {fine_fraction()})})});
  }

  /// By Box and Muller's transform, as float32.
  Id normal() {
    const Id radius =
        b_.map("sqrt", {b_.map("multiply", {b_.map("log", {fine_fraction()}), b_.scalar(-2)})});
    const Id angle =
        b_.map("multiply", {uniform(DType::float32), b_.scalar(2 * std::numbers::pi_v<float>)});
    return b_.map("multiply", {radius, b_.map("cos", {angle})});
  }

 private:
  // Strictly between 0 and 1, from the 40 bits that a uniform float32 leaves.
  Id fine_fraction() {
    const Id rest = b_.map("shift_left", {bits_, b_.integer(24, DType::uint64)});
    return b_.map(
        "clip", {fraction(rest, 40, DType::float32), b_.scalar(0x1p-41F), b_.scalar(1 - 0x1p-24F)});
  }

  Id fraction(Id bits, int digits, DType dtype) {
    const Id whole = b_.map("shift_right", {bits, b_.integer(64 - digits, DType::uint64)}, dtype);
    return b_.map("multiply", {whole, b_.scalar(std::ldexp(1.0F, -digits))});
  }

  Builder& b_;
  Id bits_;
};

DType real_dtype(const Call& call, DType otherwise) {
  const DType dtype = named_dtype(call, "dtype", otherwise);
  if (!is_float(dtype)) fail("its dtype must be real; got {}", to_string(dtype));
  return dtype;
}

Id draw_uniform(Builder& b, const Call& call, const Dims& shape, DType dtype) {
  const Id share = RandomBits(b, real_seed(call), shape).uniform(dtype);
  const double low = call.real("low", 0);
  const Id span = b.number(call.real("high", 1) - low, b.dtype(share));
  return b.map("add", {b.map("multiply", {share, span}), b.number(low, b.dtype(share))}, dtype);
}

Id draw_normal(Builder& b, const Call& call, const Dims& shape, DType dtype) {
  const Id standard = RandomBits(b, real_seed(call), shape).normal();
  const Id scaled = b.map("multiply", {standard, b.scalar(call.real("scale", 1))});
  return b.map("add", {scaled, b.scalar(call.real("mean", 0))}, dtype);
}

using Draw = Id (*)(Builder&, const Call&, const Dims&, DType);

Operator::Lower in_shape(Draw draw) {
  return [draw](Builder& b, const Call& call) {
    const std::optional<Shape> shape = call.attribute<Shape>("shape");
    if (!shape) fail("the attribute shape is missing");
    return Outputs{draw(b, call, dims_of(*shape), real_dtype(call, DType::float32))};
  };
}

Operator::Lower like_input(Draw draw) {
  return [draw](Builder& b, const Call& call) {
    const Id x = call.input(0);
    return Outputs{draw(b, call, b.shape(x), real_dtype(call, b.dtype(x)))};
  };
}

Outputs lower_bernoulli(Builder& b, const Call& call) {
  const Id chance = real_input(b, call);
  const DType precision = b.dtype(chance) == DType::float64 ? DType::float64 : DType::float32;
  const Id share = RandomBits(b, real_seed(call), b.shape(chance)).uniform(precision);
  return {b.map("less", {share, chance}, named_dtype(call, "dtype", b.dtype(chance)))};
}

// The classes race, each for an exponential time at its own rate, and the first to finish is drawn.
Outputs lower_multinomial(Builder& b, const Call& call) {
  const Id x = real_input(b, call);
  const Dims shape = b.shape(x);
  const std::int64_t samples = call.integer("sample_size", 1);
  const DType dtype = named_dtype(call, "dtype", DType::int32);
  if (shape.size() != 2 || samples < 1 || (dtype != DType::int32 && dtype != DType::int64)) {
    fail("it draws at least one int32 or int64 from each row of a matrix; got {} of {} from {}",
         samples, to_string(dtype), format_dims(shape));
  }
  const Id logits =
      b.map("subtract", {x, b.reduce(x, {{1}, Reduce::Combining::largest})}, DType::float32);
  const Id times = RandomBits(b, real_seed(call), {shape[0], samples, shape[1]}).exponential();
  const Id scores =
      b.map("subtract", {b.reshape(logits, {shape[0], 1, shape[1]}), b.map("log", {times})});
  return {b.cast(apply(b, "ArgMax", {scores}, {{"axis", Shape{2}}, {"keepdims", Shape{0}}}).front(),
                 dtype)};
}

Outputs lower_dropout(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const auto option = [&](std::size_t input, double otherwise) {
    const std::optional<Id> given = call.optional_input(input);
    return given ? b.known(b.reshape(*given, {})).at(0) : otherwise;
  };
  const double ratio = option(2, 0) != 0 ? option(1, 0.5) : 0;
  if (std::isnan(ratio) || ratio < 0 || ratio >= 1)
    fail("its ratio must be from 0 to under 1; got {}", ratio);
  if (ratio == 0) {
    if (!call.wants(1)) return {x};
    return {x, b.expand(b.integer(1, call.opset < 10 ? b.dtype(x) : DType::boolean), b.shape(x))};
  }
  const Shape seed = call.attribute<Shape>("seed").value_or(Shape());
  const Id share =
      RandomBits(b, seed.empty() ? fresh_seed() : seed.front(), b.shape(x)).uniform(DType::float32);
  const Id is_kept = compare(b, "at_most", b.number(ratio, DType::float32), share);
  const Id scaled =
      b.map("multiply", {real_input(b, call), b.number(1 / (1 - ratio), DType::float64)});
  return {b.map("multiply", {scaled, is_kept}), is_kept};
}

}  // namespace

Family random_operators() {
  using enum Operator::Gives;
  return {
      {"RandomUniform", in_shape(draw_uniform), "dtype high low seed shape", stated},
      {"RandomNormal", in_shape(draw_normal), "dtype mean scale seed shape", stated},
      {"RandomUniformLike", like_input(draw_uniform), "dtype high low seed", stated},
      {"RandomNormalLike", like_input(draw_normal), "dtype mean scale seed", stated},
      {"Bernoulli", lower_bernoulli, "dtype seed", stated},
      {"Multinomial", lower_multinomial, "dtype sample_size seed", stated},
      {"Dropout", lower_dropout, "ratio seed", first_input, 2},
  };
}  // NOLINT(*-cplusplus.NewDeleteLeaks): the analyser loses track of std::function.

}  // namespace sporkle::model
