// What the operators share in checking their arguments.
#pragma once

#include <optional>

#include "ops/conv/validate.hpp"
#include "sporkle/tensor.hpp"

namespace sporkle::detail {

conv::TensorType type_of(const Tensor& tensor);
std::optional<conv::TensorType> type_of(const std::optional<Tensor>& tensor);

/// For a job of `dtype`, to which host arrays are converted.
conv::Request request_of(DType dtype, const Shape& input, const ArrayView& weights,
                         const std::optional<ArrayView>& bias);

/// The dtype of the result, or float64 where converting to that would round integers.
DType computed_dtype(const ArrayView& input, const std::optional<ArrayView>& addend = {},
                     const ArrayView* weights = nullptr);

/// `values` themselves, or else a converted copy.
Array as_dtype(Array values, DType dtype);

}  // namespace sporkle::detail
