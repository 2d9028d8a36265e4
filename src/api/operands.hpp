// What the operators share in checking their arguments.
#pragma once

#include <memory>
#include <optional>

#include "ops/conv/validate.hpp"
#include "runtime/operation/signature.hpp"
#include "sporkle/tensor.hpp"

namespace sporkle::detail {

conv::TensorType type_of(const Tensor& tensor);
std::optional<conv::TensorType> type_of(const std::optional<Tensor>& tensor);

/// For a job of `dtype`, to which host arrays are converted.
conv::Request request_of(DType dtype, const Shape& input, const ArrayView& weights,
                         const std::optional<ArrayView>& bias);

/// The dtype of the result, or float64 where converting to that would round integers.
DType computed_dtype(const ArrayView& input,
 std::initializer_list<std::optional<ArrayView>> others = {});

/// `values` themselves, or else a converted copy.
Array as_dtype(Array values, DType dtype);

/// Runs an operation whose weights come with the call, from host to host.
Array run_once(const Device& device, const std::shared_ptr<const OperationSignature>& signature,
               const conv::TensorType& output, const ArrayView& input, const ArrayView& weights,
               const std::optional<ArrayView>& bias);

}  // namespace sporkle::detail
