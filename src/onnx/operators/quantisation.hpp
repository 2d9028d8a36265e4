// Linear quantisation: a real is (code - zero) * scale.
//
// Weights stay codes on every device. Unless an integer layer takes them as they are, each run
// dequantises them into the arena, just before the operation that reads them.
#pragma once

#include <optional>
#include <vector>

#include "onnx/operators/operator.hpp"

namespace sporkle::model {

/// The type of a quantised element. One of under 8 bits is held in a value of a wider dtype.
struct CodeType {
  /// Throws InputError unless it is an integer dtype of at most 32 bits.
  static CodeType of(DType dtype);
  /// By ONNX's number in that attribute. Empty if that is left out, or zero.
  static std::optional<CodeType> named_in(const Call& call, std::string_view attribute);

  std::int64_t bits = 8;
  bool is_signed = false;
  std::vector<float> table{};  ///< If it is no integer: what each code stands for.

  [[nodiscard]] DType dtype() const;
  [[nodiscard]] std::int64_t least() const {
    return is_signed ? -(std::int64_t{1} << (bits - 1)) : 0;
  }
  [[nodiscard]] std::int64_t most() const { return least() + (std::int64_t{1} << bits) - 1; }
};

/// A scale or a zero point is one number, a list along the axis, or with a `block`, a tensor that
/// has one element for so many along the axis.
struct Quantisation {
  /// From the inputs at `scale` and after it, of which the second is optional.
  static Quantisation at(const Call& call, std::size_t scale, std::int64_t axis = 1);

  std::optional<Id> scale{};
  std::optional<Id> zero{};
  std::int64_t axis = 1;
  std::int64_t block = 0;
  std::optional<CodeType> type{};  ///< Without it, the codes' dtype or the zero point's tells.
};

/// Gives float32.
Id dequantize(Builder& b, Id codes, const Quantisation& how);
/// The same of codes and a zero point of any dtype, which it does not keep small if they are known.
Id scale_codes(Builder& b, Id codes, const Quantisation& how);
/// Rounds ties to even, and saturates. The quotient is first rounded to `precision`.
Id quantize(Builder& b, Id x, const Quantisation& how, DType precision = DType::float32);

/// As Cast, to a type of under 8 bits. An integer type wraps integers, and makes zero of a real
/// that is out of its range, as ONNX's tests expect.
Id cast_to_codes(Builder& b, Id x, const CodeType& type);

struct Quantised {
  Id codes;
  Quantisation how;
};
/// As uint8, over the range of its values and zero.
Quantised quantize_dynamically(Builder& b, Id x);

/// Codes that follow one another in `words`, from the low bits up, as [outer, stored, inner].
struct PackedCodes {
  Id words;
  CodeType type;
  Dim outer = 1;
  Dim length = 1;
  Dim stored = length;  ///< The codes after the first `length` are padding.
  Dim inner = 1;
};

/// The bytes of a uint8 tensor as a list of int32, with the first byte lowest.
Id words_of_bytes(Builder& b, Id bytes);
/// The constant's elements, with `type.bits` for each, as a list of `unit`.
Constant packed_constant(const Constant& codes, const CodeType& type, DType unit);

/// Gives float32 [outer, length, inner], on the device even if all is constant. The scale and the
/// zero point are real. Each is one number, or [outer or 1, length / block, inner or 1].
Id decode(Builder& b, const PackedCodes& codes, Id scale, Id zero, const Dim& block);
/// The codes in each row of a uint8 tensor, as float32. A row keeps its first `length`.
Id unpacked_rows(Builder& b, Id bytes, const CodeType& type, const Dim& length);

}  // namespace sporkle::model
