#include "api/operands.hpp"

#include <utility>

#include "core/elements.hpp"

namespace sporkle::detail {

conv::TensorType type_of(const Tensor& tensor) {
  return {tensor.shape(), tensor.dtype()};
}

std::optional<conv::TensorType> type_of(const std::optional<Tensor>& tensor) {
  return tensor ? std::optional(type_of(*tensor)) : std::nullopt;
}

conv::Request request_of(DType dtype, const Shape& input, const ArrayView& weights,
                         const std::optional<ArrayView>& bias) {
  conv::Request request{{input, dtype},
                        {weights.shape(), conv::weight_dtype(weights.dtype(), dtype)}};
  if (bias) request.bias = {bias->shape(), conv::bias_dtype(dtype)};
  return request;
}

DType computed_dtype(const ArrayView& input, const std::optional<ArrayView>& addend,
                     const ArrayView* weights) {
  if (is_float(input.dtype())) return conv::job_dtype(input.dtype());
  const bool is_wide = has_integers_past_float32(input) ||
                       (addend && has_integers_past_float32(*addend)) ||
                       (weights != nullptr && has_integers_past_float32(*weights));
  return is_wide ? DType::float64 : DType::float32;
}

Array as_dtype(Array values, DType dtype) {
  return values.dtype() == dtype ? std::move(values) : Array(values, dtype);
}

}  // namespace sporkle::detail
