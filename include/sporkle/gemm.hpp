// Matrix products, with the convolution's accuracy:
//
//   output[M, N] = activation(a[M, K] * b[K, N] + bias[N])
//
// As in numpy.matmul, any axes before the last two are batches, and broadcast. An operand with one
// axis is a vector of K, for which the output has no axis, and which is never transposed.
#pragma once

#include <optional>
#include <string>

#include "sporkle/activation.hpp"
#include "sporkle/array.hpp"
#include "sporkle/device.hpp"
#include "sporkle/export.h"
#include "sporkle/tensor.hpp"
#include "sporkle/tune.hpp"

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

/// These measure the ways of running the `gemm` with the same arguments, and remember the fastest
/// on disk. Of the operands, they use only the shapes and dtypes.
SPORKLE_API TuneResult tune_gemm(const Tensor& a, const Tensor& b,
                                 const std::optional<Tensor>& bias = {},
                                 const GemmOptions& options = {}, const TuneOptions& tuning = {});
SPORKLE_API TuneResult tune_gemm(const Device& device, const ArrayView& a, const ArrayView& b,
                                 const std::optional<ArrayView>& bias = {},
                                 const GemmOptions& options = {}, const TuneOptions& tuning = {});

}  // namespace sporkle
