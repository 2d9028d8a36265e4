// Convolutions and products that multiply 8-bit codes as they are. Each function is empty unless
// its operands suit: the input is computed and has one zero point, and the weights are known.
#pragma once

#include <optional>

#include "onnx/operators/operator.hpp"

namespace sporkle::model {

/// Codes, and their zero point if they have one.
struct Codes {
  Id values;
  std::optional<Id> zero;
};

/// As ConvInteger, with the node's attributes.
std::optional<Id> convolve_codes(Builder& b, const Call& call, const Codes& image,
                                 const Codes& filters);
/// As MatMulInteger, of [..., K] and the transpose of [N, K].
std::optional<Id> multiply_codes(Builder& b, const Codes& x, const Codes& rows);

/// A Conv whose input and weights both come from DequantizeLinear.
std::optional<Id> convolve_dequantised(Builder& b, const Call& call);
/// The product of two such results. The weights are [K, N], or else [N, K].
std::optional<Id> multiply_dequantised(Builder& b, Id x, Id weights, bool are_rows);

}  // namespace sporkle::model
