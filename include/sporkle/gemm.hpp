// Matrix products, on the convolution's kernels and with its accuracy:
//
//   output[M, N] = activation(a[M, K] * b[K, N] + bias[N])
#pragma once

#include <optional>
#include <string>

#include "sporkle/activation.hpp"
#include "sporkle/array.hpp"
#include "sporkle/device.hpp"
#include "sporkle/export.h"
#include "sporkle/tensor.hpp"

namespace sporkle {

struct GemmOptions {
  bool transpose_a = false;  ///< `a` is given as [K, M].
  bool transpose_b = false;  ///< `b` is given as [N, K].
  Activation activation{};
  Precision precision = Precision::strict;
  std::string algorithm{};  ///< Forces one by name. Empty: Sporkle chooses.
};

/// On floating-point tensors of one device; if one is float64, all are. The output has the dtype of
/// `a`. May return before the output is computed.
SPORKLE_API Tensor gemm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias = {},
                        const GemmOptions& options = {});

/// The same, into a tensor of the result's shape and dtype that is none of the operands.
SPORKLE_API void gemm_into(Tensor& output, const Tensor& a, const Tensor& b,
                           const std::optional<Tensor>& bias = {}, const GemmOptions& options = {});

/// From host to host. The output is float64 if `a` or `b` is, else float16 if `a` is, else float32.
SPORKLE_API Array gemm(const Device& device, const ArrayView& a, const ArrayView& b,
                       const std::optional<ArrayView>& bias = {}, const GemmOptions& options = {});

}  // namespace sporkle
