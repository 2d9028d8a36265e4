#include "api/operands.hpp"

#include <cstdint>

#include "api/state.hpp"
#include "core/elements.hpp"
#include "core/error.hpp"

namespace sporkle::detail {
namespace {

Tensor wrap(const Device& device, const ArrayView& values) {
  auto buffer = std::make_shared<const hal::Buffer>(byte_count(values.shape(), values.dtype()),
                                                    const_cast<void*>(values.data()));
  return Access::make(make_process_local<TensorState>(device, values.shape(), values.dtype(),
                                                      std::nullopt, std::move(buffer)));
}

}  // namespace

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

DType computed_dtype(const ArrayView& input) {
  return has_integers_past_float32(input) ? DType::float64 : conv::job_dtype(input.dtype());
}

Array as_dtype(Array values, DType dtype) {
  return values.dtype() == dtype ? std::move(values) : Array(values, dtype);
}

const Tensor* require_on(const Device& device, const Tensor* tensor, std::string_view operation,
                         std::string_view name) {
  if (tensor != nullptr && tensor->device() != device) {
    const std::string& other = tensor->device().info().id;
    fail("{}: all tensors must be on {}; got the {} on {}{}", operation, device.info().id, name,
         other, other == device.info().id ? " as opened a second time" : "");
  }
  return tensor;
}

void store(const Tensor& tensor, const ArrayView& values) {
  TensorState& state = Access::state(tensor);
  state.written = runtime_of(state.device).write(*state.buffer, values, state.dtype);
}

Array download(const Tensor& tensor) {
  const TensorState& state = Access::state(tensor);
  Array values = Access::make(state.device, state.shape, state.dtype);
  runtime_of(state.device).read(*state.buffer, values);
  return values;
}

Tensor upload(const Device& device, const ArrayView& values, DType dtype) {
  Tensor tensor = device.empty(values.shape(), dtype);
  store(tensor, values);
  return tensor;
}

Tensor lend(const Device& device, const ArrayView& values, DType dtype) {
  const bool in_place = runtime_of(device).capabilities().is_host && values.dtype() == dtype &&
                        values.is_dense() && is_aligned(values);
  return in_place ? wrap(device, values) : upload(device, values, dtype);
}

std::optional<Tensor> lend(const Device& device, const std::optional<ArrayView>& values,
                           DType dtype) {
  return values ? std::optional(lend(device, *values, dtype)) : std::nullopt;
}

void compute_into(const Device& device, const ArrayView& output,
                  const std::function<void(const Tensor&)>& compute) {
  hal::Runtime& runtime = runtime_of(device);
  if (runtime.capabilities().is_host) {
    compute(wrap(device, output));
    return;
  }
  const Tensor result = device.empty(output.shape(), output.dtype());
  compute(result);
  runtime.read(*Access::state(result).buffer, const_cast<void*>(output.data()),
               byte_count(output.shape(), output.dtype()));
}

}  // namespace sporkle::detail
