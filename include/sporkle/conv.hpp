// Two-dimensional convolution (cross-correlation, as in PyTorch and ONNX):
//
//   output = activation(conv(input, weights) + bias + residual)
//
// The input is a batch in the options' layout, or one image without the batch axis. Weights are
// [K, C/groups, R, S] in either layout, and the bias is [K]. The output and the residual have the
// input's layout and dtype.
#pragma once

#include <memory>
#include <optional>

#include "sporkle/array.hpp"
#include "sporkle/conv_options.hpp"
#include "sporkle/device.hpp"
#include "sporkle/export.h"
#include "sporkle/report.hpp"
#include "sporkle/stream.hpp"
#include "sporkle/tensor.hpp"
#include "sporkle/tune.hpp"

namespace sporkle {

namespace detail {
class ConvState;
}  // namespace detail

/// A convolution whose weights live on a device. The first few input shapes compile its kernels,
/// and any other then costs microseconds. On one device, it gives the same bits for the same input
/// until it is tuned.
class SPORKLE_API Conv2d {
 public:
  Conv2d(const Device& device, const ArrayView& weights, const std::optional<ArrayView>& bias = {},
         const Conv2dOptions& options = {});

  /// On floating-point tensors of the same device or, with "auto", of any one device of its
  /// context. May return before the output is computed.
  Tensor operator()(const Tensor& input, const std::optional<Tensor>& residual = {}) const;

  /// The same, into a tensor that is neither the input nor the residual.
  void run_into(Tensor& output, const Tensor& input,
                const std::optional<Tensor>& residual = {}) const;

  /// From host to host. A floating-point input keeps its dtype, and any other gives float32. A
  /// float16 input takes only a float16 residual. A job too large for the device goes through in
  /// pieces.
  Array operator()(const ArrayView& input, const std::optional<ArrayView>& residual = {}) const;

  /// The same, into dense memory of exactly the output's size. Memory of a float32 output's size
  /// has a float64 input computed in float32.
  void run_into(void* output, std::size_t bytes, const ArrayView& input,
                const std::optional<ArrayView>& residual = {}) const;

  /// For many batches from host to host.
  [[nodiscard]] Stream stream(const StreamOptions& options = {}) const;

  /// Copies of them, in a floating-point dtype that holds what was given.
  [[nodiscard]] Array weights() const;
  [[nodiscard]] std::optional<Array> bias() const;

  [[nodiscard]] Shape output_shape(const Shape& input_shape) const;

  /// How an input of this shape and dtype would be run, and why. With "auto", as a host array.
  [[nodiscard]] Explanation explain(const Shape& input_shape, DType dtype = DType::float32) const;

  /// How the latest call was run, and why.
  [[nodiscard]] Explanation explain_last() const;

  /// Measures the ways of running such an input, with no residual. Later calls use the fastest.
  /// With "auto" it tunes each device that may well run the job, and reports the one for tensors.
  TuneResult tune(const Shape& input_shape, DType dtype = DType::float32,
                  const TuneOptions& options = {});

  /// Compares every element of `output` with the float64 reference, on the CPU.
  [[nodiscard]] Check check(const ArrayView& output, const ArrayView& input,
                            const std::optional<ArrayView>& residual = {}) const;

 private:
  [[nodiscard]] detail::ConvState& state() const;

  std::shared_ptr<detail::ConvState> state_;
};

/// One convolution from host to host. To use the same weights again, keep a Conv2d.
SPORKLE_API Array conv2d(const Device& device, const ArrayView& input, const ArrayView& weights,
                         const std::optional<ArrayView>& bias = {},
                         const Conv2dOptions& options = {});

/// The output's shape. Needs no device, so it can vet a request before one is opened.
SPORKLE_API Shape conv2d_output_shape(const Shape& input_shape, const Shape& weights_shape,
                                      const Conv2dOptions& options = {});

}  // namespace sporkle
