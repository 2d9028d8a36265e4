// DequantizePacked, which decodes the blocks of GGUF's formats. Each field of the blocks is
// unpacked on the device as a tensor of its own, so constant weights stay as small as their file.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "onnx/operators/elementwise.hpp"
#include "onnx/operators/parts.hpp"
#include "onnx/operators/quantisation.hpp"

namespace sporkle::model {
namespace {

CodeType tabulated_codes(std::int64_t bits, float (*meaning)(int code)) {
  CodeType type{.bits = bits};
  for (int code = 0; code < 1 << bits; ++code) type.table.push_back(meaning(code));
  return type;
}

CodeType nonlinear_nibbles() {
  return {.bits = 4,
          .table = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}};
}

// Twice the values of float4e2m1.
CodeType doubled_float4() {
  return {.bits = 4, .table = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}};
}

/// The fields of a tensor's blocks, each as float32 [blocks, elements]. Offsets are in bytes.
class GgufBlocks {
 public:
  GgufBlocks(Builder& b, Id bytes) : b_(b), bytes_(bytes) {}

  Id field(std::int64_t offset, std::int64_t count, const CodeType& type) {
    return unpacked_rows(b_, b_.slice(bytes_, 1, offset, count * type.bits / 8), type, count);
  }
  Id bytes(std::int64_t offset, std::int64_t count, float (*meaning)(int byte)) {
    return field(offset, count, tabulated_codes(8, meaning));
  }
  Id signed_bytes(std::int64_t offset, std::int64_t count) {
    return field(offset, count, {.is_signed = true});
  }
  Id half(std::int64_t offset) {
    static const CodeType halves = tabulated_codes(16, [](int code) {
      return static_cast<float>(std::bit_cast<Half>(static_cast<std::uint16_t>(code)));
    });
    return field(offset, 1, halves);
  }
  Id single(std::int64_t offset) {
    const Id words = words_of_bytes(b_, b_.slice(bytes_, 1, offset, 4));
    const Id reals = b_.bit_cast(words, DType::float32);
    return split_axis(b_, reals, 0, b_.shape(reals)[0], 1);
  }
  /// In each `run` of bytes, the lowest codes of all come first, then the next ones, and so on.
  Id planes(std::int64_t offset, std::int64_t count, std::int64_t run, const CodeType& type) {
    const std::int64_t per_byte = 8 / type.bits;
    const Dim blocks = b_.shape(bytes_)[0];
    const Id runs =
        b_.reshape(field(offset, count, type), {blocks, count / run / per_byte, run, per_byte});
    return b_.reshape(transposed_matrices(b_, runs), {blocks, count});
  }
  /// The digits of a fraction in base 3, less one, likewise.
  Id trits(std::int64_t offset, std::int64_t run, std::int64_t per_byte) {
    std::vector<Id> digits;
    for (int power = 1; std::ssize(digits) < per_byte; power *= 3) {
      CodeType type;
      for (int byte = 0; byte < 256; ++byte)
        type.table.push_back(static_cast<float>((((byte * power) & 255) * 3 >> 8) - 1));
      digits.push_back(field(offset, run, type));
    }
    return joined(digits);
  }

  Id joined(const std::vector<Id>& parts) { return b_.concat(parts, 1); }
  Id above(Id high, Id low, float weight) { return plus(b_, low, times_number(b_, high, weight)); }
  Id minus(Id x, float centre) { return b_.map("subtract", {x, b_.scalar(centre)}); }
  /// Each of the few applies to an equal share of the many.
  Id by_share(std::string_view function, Id many, Id few) {
    const Dim shares = b_.shape(few)[1];
    const Id result = b_.map(function, {split_axis(b_, many, 1, shares, b_.shape(many)[1] / shares),
                                        split_axis(b_, few, 1, shares, 1)});
    return join_with_next(b_, result, 1);
  }
  Id times(Id many, Id few) { return by_share("multiply", many, few); }
  /// The scale is the float16 at that offset.
  Id scaled(Id codes, std::int64_t offset = 0) { return times(codes, half(offset)); }

 private:
  Builder& b_;
  Id bytes_;
};

Id gguf_nibbles(GgufBlocks& x, std::int64_t offset) {
  return x.planes(offset, 32, 16, {.bits = 4});
}

Id gguf_five_bits(GgufBlocks& x, std::int64_t offset) {
  return x.above(x.field(offset, 32, {.bits = 1}), gguf_nibbles(x, offset + 4), 16);
}

Id gguf_affine(GgufBlocks& x, Id codes) {
  return x.by_share("add", x.scaled(codes), x.half(2));
}

// Eight scales and eight offsets, of six bits each, which the two leading float16 scale in turn.
Id gguf_six_bit_scales(GgufBlocks& x, Id codes) {
  const auto eight = [&](std::int64_t offset, float (*nibble)(int)) {
    const Id low = x.bytes(offset, 4, [](int byte) { return static_cast<float>(byte & 63); });
    const Id top = x.bytes(offset, 4, [](int byte) { return static_cast<float>(byte >> 6); });
    return x.joined({low, x.above(top, x.bytes(12, 4, nibble), 16)});
  };
  const Id scales = x.scaled(eight(4, [](int byte) { return static_cast<float>(byte & 15); }));
  const Id offsets = x.scaled(eight(8, [](int byte) { return static_cast<float>(byte >> 4); }), 2);
  return x.by_share("subtract", x.times(codes, scales), offsets);
}

Id gguf_q2_k(GgufBlocks& x) {
  const Id scales = x.bytes(0, 16, [](int byte) { return static_cast<float>(byte & 15); });
  const Id offsets = x.bytes(0, 16, [](int byte) { return static_cast<float>(byte >> 4); });
  const Id product = x.times(x.planes(16, 256, 32, {.bits = 2}), x.scaled(scales, 80));
  return x.by_share("subtract", product, x.scaled(offsets, 82));
}

Id gguf_q3_k(GgufBlocks& x) {
  const Id scales =
      x.above(x.planes(104, 16, 4, {.bits = 2}), x.planes(96, 16, 8, {.bits = 4}), 16);
  const Id codes =
      x.above(x.planes(0, 256, 32, {.bits = 1}), x.planes(32, 256, 32, {.bits = 2}), 4);
  return x.times(x.minus(codes, 4), x.scaled(x.minus(scales, 32), 108));
}

Id gguf_q5_k(GgufBlocks& x) {
  const Id codes =
      x.above(x.planes(16, 256, 32, {.bits = 1}), x.planes(48, 256, 32, {.bits = 4}), 16);
  return gguf_six_bit_scales(x, codes);
}

Id gguf_q6_k(GgufBlocks& x) {
  const Id codes =
      x.above(x.planes(128, 256, 32, {.bits = 2}), x.planes(0, 256, 64, {.bits = 4}), 16);
  return x.times(x.minus(codes, 32), x.scaled(x.signed_bytes(192, 16), 208));
}

Id gguf_iq4_xs(GgufBlocks& x) {
  const Id scales = x.above(x.field(2, 8, {.bits = 2}), x.field(4, 8, {.bits = 4}), 16);
  return x.times(x.planes(8, 256, 16, nonlinear_nibbles()), x.scaled(x.minus(scales, 32)));
}

Id gguf_mxfp4(GgufBlocks& x) {
  const Id scale = x.bytes(0, 1, [](int exponent) { return std::ldexp(1.0F, exponent - 128); });
  return x.times(x.planes(1, 32, 16, doubled_float4()), scale);
}

// Each scale is half a float8 of four bits of exponent and three of mantissa, whose NaN is zero.
Id gguf_nvfp4(GgufBlocks& x) {
  const Id scales = x.bytes(0, 4, [](int byte) {
    const int exponent = (byte >> 3) & 15;
    const auto mantissa = static_cast<float>((byte & 7) + (exponent > 0 ? 8 : 0));
    return byte == 127 ? 0 : std::ldexp(mantissa, std::max(exponent, 1) - 11);
  });
  return x.times(x.planes(4, 64, 8, doubled_float4()), scales);
}

struct GgufFormat {
  std::string_view name;
  std::int64_t elements;  ///< Of a block.
  std::int64_t bytes;
  Id (*decode)(GgufBlocks&);
};

constexpr std::array<GgufFormat, 20> kGgufFormats{{
    {"q4_0", 32, 18, [](GgufBlocks& x) { return x.scaled(x.minus(gguf_nibbles(x, 2), 8)); }},
    {"q4_1", 32, 20, [](GgufBlocks& x) { return gguf_affine(x, gguf_nibbles(x, 4)); }},
    {"q5_0", 32, 22, [](GgufBlocks& x) { return x.scaled(x.minus(gguf_five_bits(x, 2), 16)); }},
    {"q5_1", 32, 24, [](GgufBlocks& x) { return gguf_affine(x, gguf_five_bits(x, 4)); }},
    {"q8_0", 32, 34, [](GgufBlocks& x) { return x.scaled(x.signed_bytes(2, 32)); }},
    {"q8_1", 32, 36, [](GgufBlocks& x) { return x.scaled(x.signed_bytes(4, 32)); }},
    {"q2_k", 256, 84, gguf_q2_k},
    {"q3_k", 256, 110, gguf_q3_k},
    {"q4_k", 256, 144,
     [](GgufBlocks& x) { return gguf_six_bit_scales(x, x.planes(16, 256, 32, {.bits = 4})); }},
    {"q5_k", 256, 176, gguf_q5_k},
    {"q6_k", 256, 210, gguf_q6_k},
    {"q8_k", 256, 292, [](GgufBlocks& x) { return x.times(x.signed_bytes(4, 256), x.single(0)); }},
    {"iq4_nl", 32, 18,
     [](GgufBlocks& x) { return x.scaled(x.planes(2, 32, 16, nonlinear_nibbles())); }},
    {"iq4_xs", 256, 136, gguf_iq4_xs},
    {"tq1_0", 256, 54,
     [](GgufBlocks& x) {
       return x.scaled(x.joined({x.trits(0, 32, 5), x.trits(32, 16, 5), x.trits(48, 4, 4)}), 52);
     }},
    {"tq2_0", 256, 66,
     [](GgufBlocks& x) { return x.scaled(x.minus(x.planes(0, 256, 32, {.bits = 2}), 1), 64); }},
    {"mxfp4", 32, 17, gguf_mxfp4},
    {"nvfp4", 64, 36, gguf_nvfp4},
    {"q1_0", 128, 18,
     [](GgufBlocks& x) { return x.scaled(x.field(2, 128, {.bits = 1, .table = {-1, 1}})); }},
    {"q2_0", 64, 18,
     [](GgufBlocks& x) { return x.scaled(x.minus(x.field(2, 64, {.bits = 2}), 1)); }},
}};

std::string spelled_gguf_format(const GgufFormat& format) {
  return fmt::format("gguf:{}", format.name);
}

Outputs lower_dequantize_packed(Builder& b, const Call& call) {
  const auto* const format =
      std::ranges::find(kGgufFormats, call.text("format", ""), spelled_gguf_format);
  if (format == kGgufFormats.end()) fail("the attribute format is missing");
  const Shape shape = call.attribute<Shape>("shape").value_or(Shape());
  if (shape.empty() || shape.back() % format->elements != 0)
    fail("its shape must end in a multiple of {}; got {}", format->elements, format_shape(shape));
  require_within_limits(dims_of(shape));
  const std::int64_t count = element_count(shape) / format->elements;
  const Id bytes = with_shape(b, call.input(0), "x", {count * format->bytes});
  GgufBlocks blocks(b, b.reshape(bytes, {count, format->bytes}));
  const DType dtype = named_dtype(call, "output_dtype", DType::float32);
  return {b.cast(b.reshape(format->decode(blocks), dims_of(shape)), dtype, true)};
}

}  // namespace

Family gguf_operators() {
  static const std::string attributes = [] {
    std::string formats;
    for (const GgufFormat& format : kGgufFormats) formats += "|" + spelled_gguf_format(format);
    return "output_dtype=1|10|11|16 shape format=" + formats.substr(1);
  }();
  return {{"DequantizePacked", lower_dequantize_packed, attributes, Operator::Gives::stated}};
}

}  // namespace sporkle::model
