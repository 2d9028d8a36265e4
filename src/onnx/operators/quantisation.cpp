#include "onnx/operators/quantisation.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "onnx/narrow_types.hpp"
#include "onnx/operators/elementwise.hpp"
#include "onnx/operators/parts.hpp"

namespace sporkle::model {
namespace {

// A longer list is no bias, and is taken for weights.
constexpr std::int64_t kLongestFoldedList = 1 << 16;

bool is_one_number(const Builder& b, Id x) {
  return b.rank(x) <= 1 && guard_equal(product_of(b.shape(x)), 1);
}

/// How a quantisation's parameters lie against a tensor, whose shapes it checks.
struct Granularity {
  Granularity(const Builder& b, const Dims& shape, const Quantisation& how) {
    for (const auto& [given, name] : {std::pair(how.scale, "scale"), {how.zero, "zero point"}}) {
      if (!given || is_one_number(b, *given)) continue;
      if (how.block < 0) fail("its block_size must not be negative; got {}", how.block);
      axis = axis_of(how.axis, shape.size());
      block = how.block;
      Dims blocks = shape;
      if (block > 0) blocks[*axis] = divide_up(shape[*axis], block);
      with_shape(b, *given, name, block > 0 ? blocks : Dims{shape[*axis]});
    }
  }

  std::optional<std::size_t> axis;  ///< Empty if all elements have the same parameters.
  std::int64_t block = 0;
};

// Applies `formula(x, scale, zero)`, whose last two arguments are float32 and are broadcast.
template <class Formula>
Id by_granule(Builder& b, Id x, const Quantisation& how, const Formula& formula) {
  const Dims shape = b.shape(x);
  const Granularity grain(b, shape, how);
  const std::size_t axis = grain.axis.value_or(0);
  const auto spread = [&](std::optional<Id> given) -> std::optional<Id> {
    if (!given) return std::nullopt;
    const Id reals = b.cast(*given, DType::float32);
    if (is_one_number(b, reals)) return b.reshape(reals, {});
    if (grain.block > 0) return split_axis(b, reals, axis, b.shape(reals)[axis], 1);
    Dims along(shape.size() - axis, 1);
    along.front() = shape[axis];
    return b.reshape(reals, along);
  };
  const std::optional<Id> scale = spread(how.scale);
  const std::optional<Id> zero = spread(how.zero);
  if (grain.block == 0) return formula(x, scale, zero);
  const Dim length = shape[axis];
  const Dim block = length == 0 ? 1 : min(length, grain.block);
  const Id blocks = split_axis(b, x, axis, divide_up(length, grain.block), block);
  const Id result = formula(blocks, scale, zero);
  return b.slice(join_with_next(b, result, axis), axis, 0, length);
}

Id dequantize_weights(Builder& b, Id codes, const CodeType& type, const Quantisation& how) {
  const Dims shape = b.shape(codes);
  const Granularity grain(b, shape, how);
  const auto cut = shape.begin() + static_cast<std::ptrdiff_t>(grain.axis.value_or(0));
  PackedCodes packed{.words = b.constant(packed_constant(b.known(codes), type, DType::int32)),
                     .type = type,
                     .outer = product_of({shape.begin(), cut}),
                     .length = *cut,
                     .inner = product_of({cut + 1, shape.end()})};
  Dim block = grain.axis ? std::max<std::int64_t>(grain.block, 1) : packed.length;
  Dims granules{1, packed.length, 1};
  if (grain.block > 0) {
    granules = {packed.outer, divide_up(packed.length, block), packed.inner};
  } else if (grain.axis && packed.inner == 1) {
    // Its rows would have one element, so the axis becomes the inner one.
    packed.inner = packed.length;
    block = packed.stored = packed.length = std::exchange(packed.outer, 1);
    granules = {1, 1, packed.inner};
  }
  const auto shaped = [&](Id reals) {
    return b.reshape(reals, is_one_number(b, reals) ? Dims() : granules);
  };
  const Id scale = shaped(how.scale ? *how.scale : b.scalar(1));
  const Id zero = shaped(how.zero ? dequantize(b, *how.zero, {.type = type}) : b.scalar(0));
  return b.reshape(decode(b, packed, scale, zero, block), shape);
}

// Its values are a half apart below 2, one apart below 4, and then two. It has no NaN.
Id nearest_float4(Builder& b, Id x) {
  const auto below = [&](float bound, float step, Id otherwise) {
    const Id is_below = b.map("less", {b.map("abs", {x}), b.scalar(bound)}, DType::boolean);
    return b.map("choose", {is_below, b.scalar(step), otherwise}, DType::float32);
  };
  const Id step = below(2, 0.5, below(4, 1, b.scalar(2)));
  const Id rounded =
      b.map("multiply", {b.map("round_to_even", {b.map("divide", {x, step})}), step});
  const Id saturated = b.map("clip", {rounded, b.scalar(-6), b.scalar(6)});
  return b.map("choose", {b.map("equal", {x, x}, DType::boolean), saturated, b.scalar(0)},
               DType::float32);
}

}  // namespace

CodeType CodeType::of(DType dtype) {
  if (is_float(dtype) || dtype == DType::boolean || size_of(dtype) > 4 || dtype == DType::uint32)
    fail("{} is no quantised type", to_string(dtype));
  return {.bits = 8 * static_cast<std::int64_t>(size_of(dtype)),
          .is_signed = dtype != DType::uint8 && dtype != DType::uint16};
}

std::optional<CodeType> CodeType::named_in(const Call& call, std::string_view attribute) {
  if (call.integer(attribute, 0) == 0) return std::nullopt;
  const DType dtype = named_dtype(call, attribute);
  const onnx::NarrowType* const narrow = onnx::find_narrow_type(call.integer(attribute));
  if (narrow == nullptr) return of(dtype);
  CodeType type{.bits = narrow->bits, .is_signed = dtype == DType::int8};
  if (is_float(dtype)) type.table.assign(onnx::kFloat4.begin(), onnx::kFloat4.end());
  return type;
}

DType CodeType::dtype() const {
  if (!table.empty()) return DType::float32;
  if (bits > 16) return DType::int32;
  if (bits > 8) return is_signed ? DType::int16 : DType::uint16;
  return is_signed ? DType::int8 : DType::uint8;
}

Quantisation Quantisation::at(const Call& call, std::size_t scale, std::int64_t axis) {
  return {.scale = call.input(scale), .zero = call.optional_input(scale + 1), .axis = axis};
}

Id dequantize(Builder& b, Id codes, const Quantisation& how) {
  const CodeType type = how.type ? *how.type : CodeType::of(b.dtype(codes));
  for (const Id given : {codes, how.zero.value_or(codes)}) {
    if (b.dtype(given) != type.dtype())
      fail("its codes are {}, so they and their zero point must both be {}; got {}",
           to_string(b.dtype(codes)), to_string(type.dtype()), to_string(b.dtype(given)));
  }
  if (how.scale) with_reals(b, *how.scale, "scale");
  const std::int64_t size = product_of(b.shape(codes)).hint();
  const bool are_weights =
      b.is_known(codes) && type.bits < 32 && size > (b.rank(codes) > 1 ? 1 : kLongestFoldedList);
  const Id reals =
      are_weights ? dequantize_weights(b, codes, type, how) : scale_codes(b, codes, how);
  if (type.bits == 8 && how.block == 0 && how.scale && b.dtype(*how.scale) == DType::float32)
    b.dequantised[reals] = {codes, *how.scale, how.zero, Granularity(b, b.shape(codes), how).axis};
  return reals;
}

Id scale_codes(Builder& b, Id codes, const Quantisation& how) {
  return by_granule(b, codes, how, [&](Id x, std::optional<Id> scale, std::optional<Id> zero) {
    if (scale && is_code(b.dtype(x)) && !b.is_known(x))
      return b.map("from_code", {x, *scale, zero ? *zero : b.scalar(0)}, DType::float32);
    x = b.cast(x, DType::float32);
    if (zero && b.scalar_in(*zero) != 0.0F) x = b.map("subtract", {x, *zero});
    return scale ? b.map("multiply", {x, *scale}) : x;
  });
}

Id quantize(Builder& b, Id x, const Quantisation& how, DType precision) {
  const CodeType type =
      how.type ? *how.type : CodeType::of(how.zero ? b.dtype(*how.zero) : DType::uint8);
  if (type.bits > 16) fail("it quantises to at most 16 bits; got {}", to_string(type.dtype()));
  if (how.zero && b.dtype(*how.zero) != type.dtype())
    fail("its zero point must be {}; got {}", to_string(type.dtype()),
         to_string(b.dtype(*how.zero)));
  const auto rounded = [&](Id reals) { return b.cast(reals, precision, true); };
  return by_granule(b, x, how, [&](Id reals, std::optional<Id> scale, std::optional<Id> zero) {
    reals = b.cast(reals, DType::float32);
    if (type.bits == 8 && precision == DType::float32 && !b.is_known(reals)) {
      return b.cast(
          b.map("to_code", {reals, scale ? *scale : b.scalar(1), zero ? *zero : b.scalar(0),
                            b.scalar(static_cast<float>(type.least()))}),
          type.dtype());
    }
    if (scale) reals = rounded(b.map("divide", {rounded(reals), rounded(*scale)}));
    if (!type.table.empty()) return nearest_float4(b, plus(b, reals, zero));
    const Id shifted = plus(b, b.map("round_to_even", {reals}), zero);
    return b.cast(b.map("clip", {shifted, b.scalar(static_cast<float>(type.least())),
                                 b.scalar(static_cast<float>(type.most()))}),
                  type.dtype());
  });
}

Id cast_to_codes(Builder& b, Id x, const CodeType& type) {
  if (!type.table.empty()) return quantize(b, x, {.type = type});
  if (is_float(b.dtype(x))) {
    const auto bound = [&](std::int64_t value) { return b.scalar(static_cast<float>(value)); };
    const Id is_above = compare(b, "less", bound(type.least() - 1), x);
    const Id fits = compare(b, "minimum", is_above, compare(b, "less", x, bound(type.most() + 1)));
    return b.cast(b.map("choose", {fits, x, bound(0)}, DType::float32), type.dtype());
  }
  const Id least = whole_number(b, type.least());
  const Id from_least = b.map("subtract", {b.cast(x, DType::int32), least});
  const Id wrapped = b.map("modulo", {from_least, whole_number(b, std::int64_t{1} << type.bits)});
  return b.cast(plus(b, wrapped, least), type.dtype());
}

Quantised quantize_dynamically(Builder& b, Id x) {
  const Axes all = axes_from(0, b.rank(with_reals(b, x, "input")));
  const Id none = b.scalar(0);
  const auto end = [&](Reduce::Combining combining, std::string_view function) {
    return b.map(function, {b.reshape(b.reduce(x, {all, combining}), {}), none});
  };
  const Id least = end(Reduce::Combining::least, "minimum");
  const Id range = b.map("subtract", {end(Reduce::Combining::largest, "maximum"), least});
  const Id step = b.map("divide", {range, b.scalar(static_cast<float>(CodeType().most()))});
  const Id scale = b.map("choose", {range, step, b.scalar(1)});
  const Quantisation how{.scale = scale,
                         .zero = quantize(b, b.map("negate", {least}), {.scale = scale})};
  return {.codes = quantize(b, x, how), .how = how};
}

Constant packed_constant(const Constant& codes, const CodeType& type, DType unit) {
  const Shape shape{
      ceil_div(codes.size() * type.bits, 8 * static_cast<std::int64_t>(size_of(unit)))};
  const auto pack = [type, shape, unit](const std::vector<Constant>& sources) {
    const Constant& source = sources.front();
    Array result(shape, unit);
    auto* const bytes = static_cast<std::uint8_t*>(result.data());
    const auto* const given = static_cast<const std::uint8_t*>(source.view().data());
    std::memset(bytes, 0, static_cast<std::size_t>(shape[0]) * size_of(unit));
    if (type.bits >= 8) {
      std::memcpy(bytes, given, static_cast<std::size_t>(source.size() * type.bits / 8));
      return result;
    }
    const auto bits_of = [](float real) { return std::bit_cast<std::uint32_t>(real); };
    for (std::int64_t index = 0; index < source.size(); ++index) {
      const std::int64_t code =
          type.table.empty()
              ? given[index]
              : std::ranges::find(type.table, bits_of(static_cast<float>(source.at(index))),
                                  bits_of) -
                    type.table.begin();
      const std::int64_t place = index * type.bits;
      bytes[place / 8] |= static_cast<std::uint8_t>((code & ((1 << type.bits) - 1)) << (place % 8));
    }
    return result;
  };
  return Constant::derived(unit, shape, fmt::format("{} bits as {}", type.bits, to_string(unit)),
                           {codes}, pack);
}

Id words_of_bytes(Builder& b, Id bytes) {
  if (b.dtype(bytes) != DType::uint8)
    fail("packed codes must be uint8; got {}", to_string(b.dtype(bytes)));
  if (b.is_known(bytes)) return b.constant(packed_constant(b.known(bytes), {}, DType::int32));
  const Dim count = product_of(b.shape(bytes));
  const Id fours = split_axis(b, b.reshape(bytes, {count}), 0, divide_up(count, 4), 4);
  std::optional<Id> words;
  for (std::int64_t byte = 0; byte < 4; ++byte) {
    const Id part = b.cast(b.slice(fours, 1, byte, 1), DType::int32);
    words = plus(b, b.map("multiply", {part, whole_number(b, 1 << (8 * byte))}), words);
  }
  return join_with_next(b, words.value_or(fours), 0);
}

Id decode(Builder& b, const PackedCodes& codes, Id scale, Id zero, const Dim& block) {
  const auto count = [&](Id x) { return product_of(b.shape(x)); };
  Dims granules = b.shape(b.rank(scale) == 3 ? scale : zero);
  granules.resize(3, 1);
  const bool varies = granules[2] != 1;
  const CodeType& type = codes.type;
  require_within_limits({codes.outer, codes.stored, codes.inner});
  const Id table = b.constant(Constant::of(type.table.empty() ? std::vector{0.0F} : type.table));
  return b
      .launch({.kernel = "dequantize",
               .scalars = {count(codes.words), Dim(std::ssize(type.table)), count(scale),
                           count(zero), Dim(type.bits), Dim(-type.least()),
                           varies ? codes.inner : min(block, codes.length) * codes.inner,
                           codes.length * codes.inner, codes.stored * codes.inner, codes.outer,
                           varies ? block : 1, Dim(varies ? 1 : 0), granules[2],
                           granules[0] == 1 ? 0 : granules[1] * granules[2]}},
              {codes.words, table, scale, zero},
              {{{codes.outer, codes.length, codes.inner}, DType::float32}})
      .front();
}

Id unpacked_rows(Builder& b, Id bytes, const CodeType& type, const Dim& length) {
  Dims shape = b.shape(bytes);
  const PackedCodes codes{.words = words_of_bytes(b, bytes),
                          .type = type,
                          .outer = product_of({shape.begin(), shape.end() - 1}),
                          .length = length,
                          .stored = std::exchange(shape.back(), length) * 8 / type.bits};
  return b.reshape(decode(b, codes, b.scalar(1), b.scalar(0), length), shape);
}

}  // namespace sporkle::model
