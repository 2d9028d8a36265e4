// What conv2d and gemm share in handling their arguments.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "ops/conv/validate.hpp"
#include "sporkle/tensor.hpp"

namespace sporkle::detail {

conv::TensorType type_of(const Tensor& tensor);
std::optional<conv::TensorType> type_of(const std::optional<Tensor>& tensor);

/// For a job of `dtype`, to which host arrays are converted.
conv::Request request_of(DType dtype, const Shape& input, const ArrayView& weights,
                         const std::optional<ArrayView>& bias);

/// The dtype of the result, or float64 where converting to that would round integers.
DType computed_dtype(const ArrayView& input);

/// `values` themselves, or else a converted copy.
Array as_dtype(Array values, DType dtype);

/// Returns `tensor`, which may be null. Throws InputError if it lives on another device.
const Tensor* require_on(const Device& device, const Tensor* tensor, std::string_view operation,
                         std::string_view name);

/// Tensor's `write` and `read`, for Sporkle's own use, which a Sequence need not refuse.
void store(const Tensor& tensor, const ArrayView& values);
Array download(const Tensor& tensor);

Tensor upload(const Device& device, const ArrayView& values, DType dtype);

/// Like upload, for use within one call: a device that can read `values` in place is given no copy.
Tensor lend(const Device& device, const ArrayView& values, DType dtype);
std::optional<Tensor> lend(const Device& device, const std::optional<ArrayView>& values,
                           DType dtype);

/// Fills the dense, aligned memory of `output` through a tensor, in place if the device can.
void compute_into(const Device& device, const ArrayView& output,
                  const std::function<void(const Tensor&)>& compute);

}  // namespace sporkle::detail
